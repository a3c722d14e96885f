"""Reading a results folder, also while its sweep runs."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import polars as pl
import safetensors

from dlstm.results.folder import TABLES, Folder, batch_of, damaged
from dlstm.results.schema import WAS_MEASURED, empty_table, with_current_columns
from dlstm.results.snapshot import MissingFilesError, Snapshot, scan_files, take_snapshot
from dlstm.spec.architecture import FIELD_RULES, Architecture
from dlstm.spec.fields import choice
from dlstm.spec.files import DESCRIPTION
from dlstm.spec.records import Config
from dlstm.spec.train import TRAIN_COLUMNS, TrainOptions
from dlstm.support.errors import DlstmError, SpecError
from dlstm.support.files import refuse_link_out_of

if TYPE_CHECKING:
    from torch import Tensor

    from dlstm.models.build import Network

Tables = dict[str, pl.LazyFrame]
T = TypeVar("T")

READ_ERRORS = (pl.exceptions.PolarsError, OSError)  # what reading a damaged Parquet file raises
_MOST_RETRIES = len(TABLES)  # each table's merge can spoil one attempt to read


class Results:
    """A sweep's results folder: its tables as polars frames, and its trained networks.

    Each access reads what has been committed by then, so the sweep may still be running.

    Args:
        path: The folder that `dlstm sweep --out` wrote.

    Attributes:
        path: That folder.
        manifest: What the folder records about its sweep, such as every resolved option and the libraries' versions.

    Example:
        >>> import dlstm
        >>> results = dlstm.Results("runs/quickstart")
        >>> listed = results.trials.filter(origin="listed")
        >>> means = listed.select("architecture", "test_score").group_by("architecture").mean()
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.folder = Folder(self.path)
        self.manifest = self.folder.manifest()

    def __repr__(self) -> str:
        return f"Results({str(self.path)!r})"

    @property
    def trials(self) -> pl.DataFrame:
        """The table with one row for each architecture and seed."""
        return self.table("trials")

    @property
    def epochs(self) -> pl.DataFrame:
        """The table with one row for each epoch of each trial."""
        return self.table("epochs")

    @property
    def blocks(self) -> pl.DataFrame:
        """The table with one row for each non-empty block of each trial."""
        return self.table("blocks")

    @property
    def taps(self) -> pl.DataFrame:
        """The table with one row for each tap of each listed trial's and finalist's delay lines."""
        return self.table("taps")

    def table(self, name: str) -> pl.DataFrame:
        """Return a table, in the order of its trials.

        Args:
            name: `trials`, `epochs`, `blocks`, `growth`, `units`, `taps` or `test_parts`.

        Example:
            >>> import dlstm
            >>> dlstm.Results("runs/quickstart").table("growth").columns
            ['trial', 'epoch', 'source', 'target', 'rms']
        """
        name = choice(*TABLES)("table", name)

        def read() -> pl.DataFrame:
            return _scan_table(name, self.snapshot().files[name]).sort("trial", maintain_order=True).collect()

        return reading([self], read)

    def scan(self, after_batch: int = -1) -> Tables:
        """Return every table as a lazy frame, all as of one commit. A sweep's start or end may remove their files.

        Args:
            after_batch: Leave out the files that hold no later batch than this one.

        Example:
            >>> import dlstm
            >>> tables = dlstm.Results("runs/quickstart").scan()
            >>> curves = tables["trials"].join(tables["epochs"], on="trial").select("family", "train_loss").collect()
        """
        return {table: _scan_table(table, files, after_batch) for table, files in self.snapshot().files.items()}

    def snapshot(self) -> Snapshot:
        """Return the tables' files as of one commit, after checking that none is missing. It is for dlstm's own use."""
        snapshot = take_snapshot(self.folder, self.manifest["format"])
        snapshot.refuse_missing_files()
        return snapshot

    def has_weights(self, trial: int) -> bool:
        """Return whether a trial has weights. Search trials have none, and a copy may have left them out.

        Args:
            trial: The trial's number.

        Example:
            >>> import dlstm
            >>> results = dlstm.Results("runs/quickstart")
            >>> results.has_weights(results.trials.filter(origin="listed")["trial"][0])
            True
        """
        file = self.folder.weights_file(trial)
        refuse_link_out_of(self.path, file)
        return file.is_file()

    def weights(self, trial: int) -> dict[str, Tensor]:
        """Return the tensors of a trial's best epoch, named `encoder.*`, `network.*` and `readout.*`.

        Args:
            trial: The number of a complete trial that is listed or a finalist.

        Example:
            >>> import dlstm
            >>> results = dlstm.Results("runs/quickstart")
            >>> weights = results.weights(results.trials.filter(origin="listed")["trial"][0])
            >>> shapes = {name: tensor.shape for name, tensor in weights.items()}
        """
        with self.weights_reader(trial, "pt") as file:
            names = file.keys()
            return {name: file.get_tensor(name) for name in names}

    def description(self, trial: int) -> dict[str, Any]:
        """Return what is saved with a trial's weights: its architecture, vocabulary and scaling.

        Args:
            trial: The number of a complete trial that is listed or a finalist.

        Example:
            >>> import dlstm
            >>> results = dlstm.Results("runs/quickstart")
            >>> trial = results.trials.filter(origin="listed", family="unconstrained")["trial"][0]
            >>> results.description(trial)["architecture"]["family"]
            'unconstrained'
        """
        with self.weights_reader(trial, "numpy") as file:
            metadata = file.metadata() or {}
        try:
            return json.loads(metadata[DESCRIPTION])
        except (KeyError, ValueError):
            raise self._damaged_weights(trial, "it does not describe its model") from None

    def network(self, trial: int) -> Network:
        """Return a trial's trained recurrent network, without its encoder and read-out.

        Args:
            trial: The number of a complete trial that is listed or a finalist.

        Example:
            >>> import dlstm
            >>> results = dlstm.Results("runs/quickstart")
            >>> trial = results.trials.filter(origin="listed", family="unconstrained")["trial"][0]
            >>> recurrent_matrix = results.network(trial).block(1, 1)
        """
        from dlstm.models.build import build  # it imports torch, which reading a table does without

        weights = self.weights(trial)
        rows = self.trials.filter(trial=trial).to_dicts()
        if not rows:
            raise SpecError("trial", trial, "has no row. Choose a trial from the table `trials`.")
        network = build(architecture_of(rows[0]), rows[0]["input_size"])
        own = {name.removeprefix("network."): tensor for name, tensor in weights.items() if name.startswith("network.")}
        network.load_state_dict(own)
        return network

    @contextmanager
    def weights_reader(self, trial: int, framework: str) -> Iterator[Any]:
        """Open a trial's weights with safetensors, as `pt` or `numpy` arrays. It is for dlstm's own use."""
        if not self.has_weights(trial):
            raise self._missing_weights(trial)
        try:
            with safetensors.safe_open(self.folder.weights_file(trial), framework) as opened:
                yield opened
        except safetensors.SafetensorError as error:
            raise self._damaged_weights(trial, error) from None

    def _missing_weights(self, trial: int) -> Exception:
        if self.trials.filter(WAS_MEASURED, trial=trial).is_empty():
            return SpecError("trial", trial, "has no weights. Choose a complete trial that is listed or a finalist.")
        remedy = "Restore it from a copy, choose another trial, or train it again in a new folder."
        return DlstmError(f"{self.folder.weights_file(trial)} is missing. {remedy}")

    def _damaged_weights(self, trial: int, cause: object) -> Exception:
        remedy = "Restore it from a copy, or delete it to go on without that trial's weights."
        return damaged(self.folder.weights_file(trial), cause, remedy)


def architecture_of(row: Mapping[str, Any]) -> Architecture:
    """Return the architecture of a row of `trials`."""
    return Architecture(**{name: row[name] for name in FIELD_RULES if name != "lookahead"})


def config_of(row: Mapping[str, Any]) -> Config:
    """Return the architecture and the training options of a row of `trials`."""
    train = TrainOptions(**{option: row[column] for option, column in TRAIN_COLUMNS.items()})
    return Config(architecture_of(row), train)


def reading(sources: Sequence[Results], read: Callable[[], T]) -> T:
    """Return the result of `read`, which reads the tables of these folders.

    It is run again if a sweep has merged its files meanwhile. If a file is damaged, the error names it.
    """
    for _ in range(_MOST_RETRIES):
        try:
            return read()
        except (FileNotFoundError, MissingFilesError):
            continue
        except READ_ERRORS:
            break
    try:
        return read()
    except READ_ERRORS:
        for results in sources:
            _refuse_damaged_files(results.folder)
        raise


def _refuse_damaged_files(folder: Folder) -> None:
    for table in TABLES:
        for file in folder.files(table):
            try:
                scan_files([file]).collect()
            except (FileNotFoundError, PermissionError):
                continue  # neither shows that it is damaged
            except READ_ERRORS as error:
                raise damaged(file, error, folder.repair_remedy()) from None


def _scan_table(table: str, files: Sequence[Path], after_batch: int = -1) -> pl.LazyFrame:
    if not files:  # an earlier format lacks the table, or the sweep has only just begun
        return empty_table(table)
    later = [file for file in files if batch_of(file) > after_batch]
    stored = scan_files(later) if later else scan_files(files[:1]).clear()
    return with_current_columns(table, stored)
