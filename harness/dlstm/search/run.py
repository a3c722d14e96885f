"""Sets up everything that a driver needs, and takes it down again."""

import signal
from contextlib import closing
from pathlib import Path

from dlstm.results.reader import Results
from dlstm.results.schema import schemas
from dlstm.results.writer import Writer
from dlstm.search.cluster import connected
from dlstm.search.driver import Driver
from dlstm.search.manifest import manifest_for, sweep_file
from dlstm.search.plan import Plan
from dlstm.search.progress import Progress
from dlstm.search.resources import Needs, Resources
from dlstm.search.rows import task_columns
from dlstm.spec.errors import DlstmError, SpecError
from dlstm.tracking.follower import Follower
from dlstm.tracking.store import check_uri


def run_plan(plan: Plan, out: Path, resources: Resources, tracking_uri: str | None, shown: bool) -> Results:
    if tracking_uri is not None:
        check_uri(tracking_uri)
    _refuse_temporary(out)
    signal.siginterrupt(signal.SIGINT, True)  # importing polars makes a blocked call outlast Ctrl-C
    with Writer(out, schemas([task_columns(variant) for variant in plan.variants])) as writer:
        writer.begin(manifest_for(plan, writer.folder), sweep_file(plan))
        with Follower(out, tracking_uri) as follower, Progress(shown) as progress:
            for variant in plan.variants:
                for note in variant.data.notes:
                    progress.say(f"{variant.label}: {note}")
            driver = Driver(plan, writer, progress)
            if driver.remaining():
                _train(plan, driver, resources, progress)
            try:
                follower.finish()
            except DlstmError as error:
                progress.say(str(error))
        writer.merge()
    return Results(out)


def _train(plan: Plan, driver: Driver, resources: Resources, progress: Progress) -> None:
    with connected(resources, plan.threads):
        from dlstm.search.pool import Pool

        needs = Needs(plan.threads, plan.bytes_a_worker())
        with closing(Pool(plan.variants, resources, needs, progress.say)) as pool:
            driver.run(pool)


def _refuse_temporary(out: Path) -> None:
    if "runtime_resources" in out.resolve().parts:
        remedy = "Give an absolute path on the head node, or use `dlstm submit`."
        raise SpecError("out", str(out), f"is in a Ray job's working folder, which is deleted when it ends. {remedy}")
