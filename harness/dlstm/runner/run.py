"""Running a plan: opening its results folder, its workers and MLflow's mirror, and closing them again."""

import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from dlstm.cluster.connection import connected
from dlstm.cluster.resources import Needs, Resources
from dlstm.results.reader import Results
from dlstm.results.schema import schemas
from dlstm.results.writer import Writer
from dlstm.runner.driver import Driver
from dlstm.runner.manifest import manifest_for, sweep_file
from dlstm.runner.plan import Plan
from dlstm.runner.progress import Progress
from dlstm.runner.rows import task_columns
from dlstm.support.errors import DlstmError, SpecError
from dlstm.tracking.mirror_process import MirrorProcess
from dlstm.tracking.store import check_uri

if TYPE_CHECKING:
    from dlstm.cluster.pool import Pool


def run_plan(plan: Plan, out: Path, resources: Resources, tracking_uri: str | None, show_progress: bool) -> Results:
    """Train the trials of a plan that the folder `out` lacks, and return the folder's results."""
    if tracking_uri is not None:
        check_uri(tracking_uri)
    with _open_driver(plan, out, show_progress) as (driver, progress), ExitStack() as workers:
        pool = None
        trials = driver.remaining().total()
        if trials:
            pool = workers.enter_context(_open_pool(plan, resources, trials, progress))
        with MirrorProcess(out, tracking_uri) as mirror:  # after the workers, whose start it would slow down
            if pool is not None:
                driver.run(pool)
            mirror.wind_up()
            workers.close()  # while the mirror catches up
            try:
                mirror.finish()
            except DlstmError as error:
                progress.say(str(error))
    return Results(out)


@contextmanager
def in_stages(resources: Resources, show_progress: bool) -> Iterator[Callable[[Plan, Path], object]]:
    """A function that runs a plan into a folder, for several plans with the same tasks.

    The plans share their workers, and are not mirrored into MLflow.
    """
    with ExitStack() as workers:
        pool = None

        def run_stage(plan: Plan, out: Path) -> None:
            nonlocal pool
            with _open_driver(plan, out, show_progress) as (driver, progress):
                trials = driver.remaining().total()
                if not trials:
                    return
                if pool is None:
                    pool = workers.enter_context(_open_pool(plan, resources, trials, progress))
                driver.run(pool)

        yield run_stage


@contextmanager
def _open_driver(plan: Plan, out: Path, show_progress: bool) -> Iterator[tuple[Driver, Progress]]:
    """A driver that holds the folder's lock, and its progress display."""
    _refuse_job_working_folder(out)
    signal.siginterrupt(signal.SIGINT, True)  # importing polars makes a blocked call outlast Ctrl-C
    with Writer(out, schemas([task_columns(variant) for variant in plan.variants])) as writer:
        recovery_notices = writer.begin(manifest_for(plan, writer.folder), sweep_file(plan))
        with Progress(show_progress) as progress:
            for notice in [*recovery_notices, *plan.notices]:
                progress.say(notice)
            for variant in plan.variants:
                for note in variant.data.notes:
                    progress.say(f"{variant.label}: {note}")
            yield Driver(plan, writer, progress), progress
        writer.merge()


@contextmanager
def _open_pool(plan: Plan, resources: Resources, trials: int, progress: Progress) -> Iterator["Pool"]:
    """A pool of workers for this many trials, once the first worker is ready."""
    with connected(resources, plan.threads):
        from dlstm.cluster.pool import Pool  # it imports Ray, which `connected` has to do first

        needs = Needs(plan.threads, plan.bytes_a_worker())
        tasks = {variant.label: (variant.task, variant.data) for variant in plan.variants}
        with closing(Pool(tasks, resources, needs, progress.say)) as pool:
            pool.await_worker(trials)
            yield pool


def _refuse_job_working_folder(out: Path) -> None:
    if "runtime_resources" in out.resolve().parts:
        remedy = "Give an absolute path on the head node, or use `dlstm submit`."
        raise SpecError("out", str(out), f"is in a Ray job's working folder, which is deleted when it ends. {remedy}")
