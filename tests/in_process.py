"""Pools that run in the test's own process, under the real driver and writer. There is no Ray and no MLflow."""

import time
from collections import deque
from contextlib import suppress

from dlstm.results.reader import Results
from dlstm.results.schema import schemas
from dlstm.results.writer import Writer
from dlstm.runner.driver import Driver
from dlstm.runner.manifest import manifest_for, sweep_file
from dlstm.runner.progress import Progress
from dlstm.runner.rows import task_columns
from dlstm.spec.records import Decision, Epoch, Instructions, TrialResult
from dlstm.training.worker import Worker


class InterruptError(Exception):
    """Ends a sweep part of the way, as Ctrl-C would."""


class InProcessPool:
    """The part of `dlstm.runner.driver.TrialPool` that both kinds share. A subclass adds `updates`."""

    def __init__(self, workers=1):
        self.workers = workers
        self.capacity = workers
        self.trials = deque()  # oldest first
        self.instructions = Instructions()

    def fill(self, next_trial, remaining):
        while len(self.trials) < self.capacity:
            spec = next_trial()
            if spec is None:
                return
            self.trials.append(spec)
            self.instructions.start.append(spec)

    def decide(self, spec, decision):
        self.instructions.decisions[spec.trial] = decision

    def dispatch(self):
        """The instructions stay here until `updates` takes them."""

    def take_instructions(self):
        instructions = self.instructions
        self.instructions = Instructions()
        return instructions


class TrainingPool(InProcessPool):
    """Trains one trial at a time on a real worker."""

    def __init__(self, plan):
        super().__init__()
        self.worker = Worker()
        self.instructions.variants = {variant.label: (variant.task, variant.data) for variant in plan.variants}

    def updates(self):
        for _, update in self.worker.advance(self.take_instructions()).events:
            spec = self.trials[0]
            if isinstance(update, TrialResult):
                self.trials.popleft()
            yield spec, update


class ScriptedPool(InProcessPool):
    """Trains nothing. `score(spec, epoch)` makes up each validation score, and if it raises, the trial fails.

    Trials end in the order that they began. Each has `epochs` epochs, which claim to take a second each. After `limit`
    trials, the sweep is interrupted.
    """

    def __init__(self, score, epochs, workers=1, limit=None):
        super().__init__(workers)
        self.score = score
        self.epochs = epochs
        self.limit = limit
        self.ended = 0

    def updates(self):
        if self.ended == self.limit:
            raise InterruptError
        if not self.trials:
            return
        spec = self.trials[0]
        started = time.time()
        result = TrialResult("complete")
        for number in range(1, self.epochs + 1):
            try:
                result.best = Epoch(number, 0.0, 0.0, self.score(spec, number), 1.0)
            except Exception as error:
                result = TrialResult("failed", str(error))
                break
            result.epochs.append(result.best)
            if number < self.epochs:
                yield spec, result.best
                if self.take_instructions().decisions[spec.trial] is Decision.PRUNE:
                    result.status = "pruned"
                    break
        result.seconds = time.time() - started
        self.trials.popleft()
        self.ended += 1
        yield spec, result


def drive(plan, out, pool, shown=False):
    """Run or resume a plan in the folder `out`, and return its results, also if the pool interrupts it."""
    with Writer(out, schemas([task_columns(variant) for variant in plan.variants])) as writer:
        writer.begin(manifest_for(plan, writer.folder), sweep_file(plan))
        with suppress(InterruptError):
            Driver(plan, writer, Progress(shown)).run(pool)
    return Results(out)
