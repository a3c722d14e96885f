"""The sweep that `dlstm sweep TABLE --target COLUMN` runs in place of a sweep file."""

import os
import shlex
from pathlib import Path
from typing import Any

from dlstm.spec.card_file import read_card
from dlstm.spec.files import SWEEPS, locate, shipped_file
from dlstm.spec.sweep import Sweep
from dlstm.support.errors import SpecError

LOOKAHEADS = (0, 1, 2, 4, 8, 16, 32)

# These serve only to word a message. A table's first bytes tell its format, whatever its name.
_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".pq", ".feather", ".arrow", ".xlsx")
_SWEEP_SUFFIXES = (".yaml", ".yml", ".json")
_LONGEST_HEADER = 100_000


def table_sweep(table: Any, target: Any) -> dict[str, Any]:
    """The contents of the sweep file that predicts the column `target` of a table."""
    if not isinstance(table, str | os.PathLike) or _is_sweep(str(table)):
        remedy = "Leave it out, or give a CSV or Parquet file. A sweep file names its column in task.target."
        raise SpecError("--target", target, f"goes with a table, and this is a sweep. {remedy}")
    if not locate(str(table), Path(), "table").exists():
        raise SpecError("table", str(table), "no such file. Give a CSV or Parquet file, or a Parquet folder.")
    return {
        "task": {"name": "table", "path": str(Path(table)), "target": target},
        "seeds": 3,
        "architectures": [
            {"family": "tapped", "lookahead": list(LOOKAHEADS)},
            {"family": "stacked", "layers": 2},  # one layer would be the tapped network at lookahead 0
            {"family": "bidirectional", "layers": [1, 2]},
        ],
        # Deeper tapped networks with every block filled, so that a block study has the finalist to work on.
        "search": {
            "trials": 6,
            "finalists": 1,
            "family": "tapped",
            "layers": [2, 3],
            "inputs": "first",
            "outputs": "last",
            "lookahead": list(LOOKAHEADS),
            "input_taps": [1, 4, 16],
        },
    }


def with_enough_context(source: dict[str, Any]) -> dict[str, Any]:
    """A table's sweep whose windows reach as far as its longest lookahead, unless the user has set `task.context`."""
    sweep = Sweep.parse(source)
    if len(sweep.tasks) > 1 or "context" in sweep.tasks[0]:
        return source
    architectures = [listed.architecture for listed in sweep.listed]
    if sweep.search is not None:
        architectures += sweep.search.extremes
    longest = max(architecture.lookahead or 0 for architecture in architectures)
    if longest <= read_card("table").options["context"]:
        return source
    return source | {"task": sweep.tasks[0] | {"context": longest}}


def refuse_table(spec: Any) -> None:
    """Raise a SpecError if what was given as a sweep, without a target, is a table."""
    if isinstance(spec, str | os.PathLike) and _is_table(str(spec)):
        example = shlex.join(["dlstm", "sweep", str(spec), "--target", "COLUMN"])
        raise SpecError("sweep", str(spec), f"is a table. Name the column to predict, as in: {example}")


def _is_sweep(name: str) -> bool:
    path = locate(name, Path(), "table")
    return path.suffix.lower() in _SWEEP_SUFFIXES or (not path.exists() and shipped_file(SWEEPS, name) is not None)


def _is_table(name: str) -> bool:
    path = locate(name, Path(), "sweep")
    if path.suffix.lower() in _TABLE_SUFFIXES:
        return True
    if path.is_file():
        with path.open("rb") as file:
            return _is_header(file.readline(_LONGEST_HEADER))
    # A Parquet folder has its files at the top, or in folders such as year=2024.
    holds_parquet = any(path.glob("*.parquet")) or any(path.glob("*=*/"))
    return holds_parquet and shipped_file(SWEEPS, name) is None


def _is_header(line: bytes) -> bool:
    """Whether a file's first line has separators, and none of the signs that a sweep file could start with."""
    return any(sign in line.strip() for sign in b",;\t") and not any(sign in line for sign in b":#{")
