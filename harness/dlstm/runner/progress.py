"""A running sweep on standard error: a live display on a terminal, and plain lines anywhere else."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import timedelta
from typing import Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from dlstm.results.writer import Row
from dlstm.spec.ranking import sort_key
from dlstm.spec.records import Epoch, Origin, TrialSpec

_MOST_LINES = 8  # of best scores, and again of running trials


class Progress:
    """Shows the trials that have ended, the best scores so far and the time left. Enter it to start the live display.

    With `shown=False` it prints nothing.
    """

    def __init__(self, shown: bool = True) -> None:
        self._console = Console(stderr=True, quiet=not shown, highlight=False, markup=False, emoji=False)
        self._ended: Counter[Origin] = Counter()
        self._seconds: defaultdict[Origin, float] = defaultdict(float)  # that the ended trials trained for
        self._remaining: Counter[Origin] = Counter()
        self._best_rows: dict[str, Row] = {}  # by variant
        self._running: dict[int, tuple[TrialSpec, Epoch | None]] = {}  # by trial number, with the last epoch
        self._expected_end: float | None = None
        self._live = Live(console=self._console, get_renderable=self._render, transient=True, redirect_stdout=False)

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def say(self, message: str) -> None:
        """Print a line of plain text above the live display."""
        self._console.out(message)

    def resume(self, rows: Iterable[Row], remaining: Counter[Origin]) -> None:
        """Start from the trials that earlier commands finished."""
        self._remaining = remaining
        for row in rows:
            self._count(row)
        if self._ended:
            self.say(f"Resuming: {self._ended.total()} trials are done, and up to {remaining.total()} remain.")

    def trial_started(self, spec: TrialSpec) -> None:
        """Show a trial as running."""
        self._running[spec.trial] = (spec, None)

    def epoch_ended(self, spec: TrialSpec, epoch: Epoch) -> None:
        """Show a running trial's latest epoch."""
        self._running[spec.trial] = (spec, epoch)

    def trial_ended(self, row: Row, remaining: Counter[Origin], capacity: int) -> None:
        """Count a trial's row, and estimate the time left, given that `capacity` trials can run at once."""
        del self._running[row["trial"]]
        self._count(row)
        self._remaining = remaining
        side_by_side = max(min(capacity, remaining.total()), 1)
        self._expected_end = time.monotonic() + self._training_seconds_left() / side_by_side
        if row["error"] or not self._console.is_interactive:
            self.say(self._line_for(row))

    def _count(self, row: Row) -> None:
        self._ended[row["origin"]] += 1
        self._seconds[row["origin"]] += row["train_seconds"]
        if row["status"] == "complete":
            # The entry is removed and added again, so that the variants in training come last, and are shown.
            best = self._best_rows.pop(row["variant"], row)
            if sort_key(row["valid_score"], row["maximize"]) < sort_key(best["valid_score"], best["maximize"]):
                best = row
            self._best_rows[row["variant"]] = best

    def _training_seconds_left(self) -> float:
        """Each remaining trial is taken to last as long as the mean of its origin, or else of all that have ended."""
        overall_mean = sum(self._seconds.values()) / self._ended.total()
        means = {origin: self._seconds[origin] / count for origin, count in self._ended.items()}
        return sum(count * means.get(origin, overall_mean) for origin, count in self._remaining.items())

    def _line_for(self, row: Row) -> str:
        trial = f"{row['variant']}, {row['origin']} {row['architecture']}, seed {row['seed']}"
        detail = row["error"] if row["error"] else _score_text(row)
        parts = [f"[{self._fraction_text()}] {trial}: {row['status']}, {detail}"]
        if row["variant"] in self._best_rows:
            parts.append(f"best {self._best_rows[row['variant']]['valid_score']:.4g}")
        parts.append(self._time_left_text())
        return " | ".join(parts)

    def _fraction_text(self) -> str:
        return f"{self._ended.total()}/{self._ended.total() + self._remaining.total()}"

    def _time_left_text(self) -> str:
        if self._expected_end is None:
            return "time left unknown" if self._running else "starting workers"
        seconds = max(self._expected_end - time.monotonic(), 0)
        return f"{timedelta(seconds=round(seconds))} left"

    def _render(self) -> RenderableType:
        """The live display. rich calls this on a thread of its own, so it loops over copies of the dicts."""
        ended = self._ended.total()
        bar = ProgressBar(total=max(ended + self._remaining.total(), 1), completed=ended, width=30)
        header = Table.grid(padding=(0, 2))
        header.add_row(bar, f"{self._fraction_text()} trials", self._time_left_text())

        lines = Table.grid(padding=(0, 2))
        for row in list(self._best_rows.values())[-_MOST_LINES:]:
            score = f"{row['variant']}: {_score_text(row)}"
            lines.add_row(Text("best so far"), Text(row["architecture"]), Text(score), style="bold green")
        for spec, epoch in list(self._running.values())[:_MOST_LINES]:
            state = "epoch 0"
            if epoch is not None:
                state = f"epoch {epoch.epoch}/{spec.config.train.epochs}, {epoch.valid_score:.4g}"
            lines.add_row(Text(spec.origin), Text(spec.config.architecture.name), Text(state), style="dim")
        return Group(header, lines)


def _score_text(row: Row) -> str:
    return f"valid {row['metric']} {row['valid_score']:.4g}"
