"""Sets up everything that a driver needs, and takes it down again."""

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


def run_plan(plan: Plan, out: Path, resources: Resources, tracking_uri: str | None, shown: bool) -> Results:
    if tracking_uri is not None:
        check_uri(tracking_uri)
    with _driving(plan, out, shown) as (driver, progress), ExitStack() as training:
        trials = driver.remaining().total()
        pool = training.enter_context(_warm_pool(plan, resources, trials, progress)) if trials else None
        with MirrorProcess(out, tracking_uri) as mirror:  # only now, or its own start would hold up the workers'
            if pool:
                driver.run(pool)
            mirror.wind_up()
            training.close()
            try:
                mirror.finish()
            except DlstmError as error:
                progress.say(str(error))
    return Results(out)


@contextmanager
def in_stages(resources: Resources, shown: bool) -> Iterator[Callable[[Plan, Path], object]]:
    """For several plans with the same tasks and folder. They share workers, and skip MLflow."""
    with ExitStack() as training:
        pool = None

        def run(plan: Plan, out: Path) -> None:
            nonlocal pool
            with _driving(plan, out, shown) as (driver, progress):
                if trials := driver.remaining().total():
                    pool = pool or training.enter_context(_warm_pool(plan, resources, trials, progress))
                    driver.run(pool)

        yield run


@contextmanager
def _driving(plan: Plan, out: Path, shown: bool) -> Iterator[tuple[Driver, Progress]]:
    _refuse_temporary(out)
    signal.siginterrupt(signal.SIGINT, True)  # importing polars makes a blocked call outlast Ctrl-C
    with Writer(out, schemas([task_columns(variant) for variant in plan.variants])) as writer:
        writer.begin(manifest_for(plan, writer.folder), sweep_file(plan))
        with Progress(shown) as progress:
            for variant in plan.variants:
                for note in variant.data.notes:
                    progress.say(f"{variant.label}: {note}")
            yield Driver(plan, writer, progress), progress
        writer.merge()


@contextmanager
def _warm_pool(plan: Plan, resources: Resources, trials: int, progress: Progress) -> Iterator["Pool"]:
    with connected(resources, plan.threads):
        from dlstm.cluster.pool import Pool

        needs = Needs(plan.threads, plan.bytes_a_worker())
        tasks = {variant.label: (variant.task, variant.data) for variant in plan.variants}
        with closing(Pool(tasks, resources, needs, progress.say)) as pool:
            pool.await_worker(trials)
            yield pool


def _refuse_temporary(out: Path) -> None:
    if "runtime_resources" in out.resolve().parts:
        remedy = "Give an absolute path on the head node, or use `dlstm submit`."
        raise SpecError("out", str(out), f"is in a Ray job's working folder, which is deleted when it ends. {remedy}")
