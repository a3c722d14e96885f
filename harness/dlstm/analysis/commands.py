"""Commands that add evidence to a results folder, written so that they work when pasted into a shell."""

import math
import shlex
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from dlstm.analysis.ranking import Row
from dlstm.results.manifest import data_folder_of
from dlstm.results.reader import Results
from dlstm.spec.files import read_section
from dlstm.support.errors import DlstmError

_MORE = 4  # times the epochs, or the test sequences
_LEAST_SEEDS = 3


class Commands:
    """Writes commands for some results folders.

    A sweep command runs the folder's own copy of its sweep file. It is None for several folders, or without that file.
    More seeds and architectures go into the same folder. Any other change needs a new one, beside it.
    """

    def __init__(self, sources: Sequence[Results]) -> None:
        self._sources = sources
        self._results = sources[0]

    def more_seeds(self, row: Row) -> str | None:
        """Return the sweep with twice the seeds."""
        seeds = max(row["seeds"], self._results.manifest.get("seeds", 1))
        return self._sweep({"seeds": max(2 * seeds, _LEAST_SEEDS)})

    def more_epochs(self, row: Row) -> str | None:
        """Return the sweep with longer training."""
        option = "max_epochs" if row["schedule"] == "plateau" else "epochs"
        epochs = _MORE * row["max_epochs"]
        return self._sweep({f"train.{option}": epochs}, new_folder=f"epochs-{epochs}")

    def more_test_data(self, row: Row) -> str | None:
        """Return the sweep with more test sequences. It is None unless the task makes up its data."""
        if not self._every_task_has("eval_samples"):
            return None
        samples = _MORE * row["task_eval_samples"]
        return self._sweep({"task.eval_samples": samples}, new_folder=f"samples-{samples}")

    def more_architectures(self, entries: Sequence[Mapping[str, Any]], longest: int, row: Row) -> str | None:
        """Return the sweep with these further entries of `architectures`, whose lookaheads go up to `longest`."""
        if self._stored_sweep is None:
            return None
        listed = self._stored_sweep.get("architectures") or []
        settings: dict[str, Any] = {"architectures": [*(listed if isinstance(listed, list) else [listed]), *entries]}
        if self._every_task_has("context") and longest > row["task_context"]:  # a table's windows must reach as far
            return self._sweep(settings | {"task.context": longest}, new_folder=f"lookahead-{longest}")
        return self._sweep(settings)

    def wider_margin(self, command: str, least: float) -> str:
        """Return `compare` or `blocks` with a margin of two digits that is more than `least`."""
        unit = 10.0 ** (math.floor(math.log10(least)) - 1)
        margin = (math.floor(least / unit) + 1) * unit
        folders = [_argument(results.path) for results in self._sources]
        return shlex.join(["dlstm", command, *folders, "--margin", f"{margin:.3g}"])

    def block_study(self, options: Sequence[str]) -> str:
        """Return `dlstm blocks` with these options, which ask for a study."""
        if not any(variant["task code checksum"] for variant in self._results.manifest["variants"].values()):
            return shlex.join(["dlstm", "blocks", _argument(self._results.path), *options])
        sweep_file = (
            self._folder / self._results.folder.sweep_file.name
        )  # a user's task is imported only if it is named
        return self._from_data_folder(
            ["dlstm", "blocks", _argument(self._folder), *options, "--sweep", _argument(sweep_file)]
        )

    def _sweep(self, settings: Mapping[str, Any], new_folder: str = "") -> str | None:
        if self._stored_sweep is None:
            return None
        folder = self._folder
        out = folder
        if new_folder:
            named = folder if folder.name not in ("", "..") else folder.resolve()
            out = named.with_name(f"{named.name}-{new_folder}")
        words = ["dlstm", "sweep", _argument(folder / self._results.folder.sweep_file.name), "--out", _argument(out)]
        for key, value in settings.items():
            words += ["--set", f"{key}={_one_line(value)}"]
        return self._from_data_folder(words)

    def _from_data_folder(self, words: Sequence[str]) -> str:
        if self._data_folder is None:
            return shlex.join(words)
        return f"(cd {shlex.quote(str(self._data_folder))} && {shlex.join(words)})"

    @property
    def _folder(self) -> Path:
        return self._results.path if self._data_folder is None else self._results.path.resolve()

    @cached_property
    def _data_folder(self) -> Path | None:
        """The folder that the sweep's relative paths start from, if a command must go there first."""
        recorded = data_folder_of(self._results.path, self._results.manifest)
        return None if recorded == Path.cwd() else recorded

    @cached_property
    def _stored_sweep(self) -> dict[str, Any] | None:
        if len(self._sources) > 1:
            return None
        try:
            return read_section(self._results.folder.stored_sweep())
        except (DlstmError, OSError):
            return None

    def _every_task_has(self, option: str) -> bool:
        """Return whether every variant's task is one of dlstm's own that has this option."""
        variants = self._results.manifest["variants"].values()
        return all(option in variant["task"] and variant["task code checksum"] is None for variant in variants)


def _argument(path: Path) -> str:
    """Return a path that a command cannot take for an option."""
    return f"./{path}" if str(path).startswith("-") else str(path)


def _one_line(value: Any) -> str:
    """Return a value as YAML on one line."""
    in_brackets = yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=math.inf).strip()
    return in_brackets[1:-1]
