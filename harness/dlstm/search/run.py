"""Sets up everything that a driver needs, and takes it down again."""

from contextlib import closing
from pathlib import Path

import torch
from joblib import cpu_count

from dlstm.results.reader import Results
from dlstm.results.schema import schemas
from dlstm.results.writer import Writer
from dlstm.search.cluster import connected
from dlstm.search.driver import Driver
from dlstm.search.manifest import manifest_for, sweep_file
from dlstm.search.plan import Plan
from dlstm.search.progress import Progress
from dlstm.search.resources import Resources
from dlstm.search.rows import task_columns
from dlstm.spec.errors import DlstmError
from dlstm.spec.memory import machine_memory
from dlstm.tracking.follower import Follower
from dlstm.tracking.store import check_uri


def run_plan(plan: Plan, out: Path, resources: Resources, tracking_uri: str | None, shown: bool) -> Results:
    if tracking_uri is not None:
        check_uri(tracking_uri)
    with Writer(out, schemas([task_columns(variant) for variant in plan.variants])) as writer:
        writer.begin(manifest_for(plan, writer.folder), sweep_file(plan))
        with Follower(out, tracking_uri) as follower, Progress(shown) as progress:
            for variant in plan.variants:
                for note in variant.data.notes:
                    progress.say(f"{variant.label}: {note}")
            driver = Driver(plan, writer, progress)
            if trials := driver.remaining().total():
                _train(plan, driver, trials, resources, progress)
            try:
                follower.finish()
            except DlstmError as error:
                progress.say(str(error))
        writer.merge()
    return Results(out)


def _train(plan: Plan, driver: Driver, trials: int, resources: Resources, progress: Progress) -> None:
    # Cores as a container or a job scheduler allows them, and no more workers than memory can hold.
    workers = resources.workers or max(min(cpu_count() // plan.threads, machine_memory() // plan.bytes_a_worker()), 1)
    gpus = 0 if resources.device == "cpu" else torch.cuda.device_count()
    with connected(resources.address, max(min(workers, trials), gpus) * plan.threads, gpus):
        import ray

        from dlstm.search.pool import Pool

        crew = resources.crew([node["Resources"] for node in ray.nodes() if node["Alive"]], plan.threads, trials)
        with closing(Pool(plan.variants, crew, progress.say)) as pool:
            driver.run(pool)
