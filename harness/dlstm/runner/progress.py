"""A running sweep on standard error: a live display on a terminal, and plain lines anywhere else."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import timedelta
from itertools import islice
from typing import Any, Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from dlstm.spec.ranking import sort_key
from dlstm.spec.records import Epoch, Origin, TrialSpec

_MOST_LINES = 8


class Progress:
    def __init__(self, shown: bool = True) -> None:
        self._console = Console(stderr=True, quiet=not shown, highlight=False, markup=False, emoji=False)
        self._ended: Counter[Origin] = Counter()
        self._seconds: dict[Origin, float] = {}
        self._remaining: Counter[Origin] = Counter()
        self._best: dict[str, Mapping[str, Any]] = {}
        self._running: dict[int, tuple[TrialSpec, Epoch | None]] = {}
        self._ends_at: float | None = None
        self._live = Live(console=self._console, get_renderable=self._picture, transient=True, redirect_stdout=False)

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def say(self, message: str) -> None:
        self._console.out(message)

    def resume(self, rows: Iterable[Mapping[str, Any]], remaining: Counter[Origin]) -> None:
        self._remaining = remaining
        for row in rows:
            self._count(row)
        if self._ended:
            self.say(f"Resuming: {self._ended.total()} trials are done, and up to {remaining.total()} remain.")

    def trial_started(self, job: TrialSpec) -> None:
        self._running[job.trial] = job, None

    def epoch_ended(self, job: TrialSpec, epoch: Epoch) -> None:
        self._running[job.trial] = job, epoch

    def trial_ended(self, row: Mapping[str, Any], remaining: Counter[Origin], places: int) -> None:
        del self._running[row["trial"]]
        self._count(row)
        self._remaining = remaining
        usual = sum(self._seconds.values()) / self._ended.total()
        each = {origin: self._seconds[origin] / count for origin, count in self._ended.items()}
        work = sum(count * each.get(origin, usual) for origin, count in remaining.items())
        self._ends_at = time.monotonic() + work / max(min(places, remaining.total()), 1)
        if row["error"] or not self._console.is_interactive:
            result = row["error"] or f"valid {row['metric']} {row['valid_score']:.4g}"
            best = self._best.get(row["variant"])
            self.say(
                f"[{self._fraction()}] {row['variant']}, {row['origin']} {row['architecture']}, seed {row['seed']}: "
                f"{row['status']}, {result}"
                + (f" | best {best['valid_score']:.4g}" if best else "")
                + f" | {self._time_left()}"
            )

    def _count(self, row: Mapping[str, Any]) -> None:
        self._ended[row["origin"]] += 1
        self._seconds[row["origin"]] = self._seconds.get(row["origin"], 0.0) + row["train_seconds"]
        if row["status"] == "complete":
            rivals = self._best.pop(row["variant"], row), row  # popped, so that the variants in work come last
            self._best[row["variant"]] = min(rivals, key=lambda each: sort_key(each["valid_score"], row["maximize"]))

    def _fraction(self) -> str:
        return f"{self._ended.total()}/{self._ended.total() + self._remaining.total()}"

    def _time_left(self) -> str:
        if self._ends_at is None:
            return "time left unknown" if self._running else "starting workers"
        return f"{timedelta(seconds=round(max(self._ends_at - time.monotonic(), 0)))} left"

    def _picture(self) -> RenderableType:
        """Drawn on rich's own thread, so it works on copies."""
        done, header, lines = self._ended.total(), Table.grid(padding=(0, 2)), Table.grid(padding=(0, 2))
        bar = ProgressBar(max(done + self._remaining.total(), 1), done, width=30)
        header.add_row(bar, f"{self._fraction()} trials", self._time_left())
        for row in list(self._best.values())[-_MOST_LINES:]:
            score = f"{row['variant']}: valid {row['metric']} {row['valid_score']:.4g}"
            lines.add_row(Text("best so far"), Text(row["architecture"]), Text(score), style="bold green")
        for job, epoch in islice(list(self._running.values()), _MOST_LINES):
            state = f"epoch {epoch.epoch}/{job.config.train.epochs}, {epoch.valid_score:.4g}" if epoch else "epoch 0"
            lines.add_row(Text(job.origin), Text(job.config.architecture.name), Text(state), style="dim")
        return Group(header, lines)
