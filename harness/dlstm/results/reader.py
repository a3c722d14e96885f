"""Reading a results folder, also while its sweep runs."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl
import safetensors

from dlstm.results.folder import TABLES, Folder, batch_of, damaged
from dlstm.results.schema import empty_table, with_current_columns
from dlstm.spec.architecture import FIELD_RULES, Architecture
from dlstm.spec.fields import choice
from dlstm.spec.files import DESCRIPTION
from dlstm.spec.records import Config
from dlstm.spec.train import TRAIN_COLUMNS, TrainOptions
from dlstm.support.errors import DlstmError, SpecError

if TYPE_CHECKING:
    from torch import Tensor

    from dlstm.models.build import Network

Tables = dict[str, pl.LazyFrame]


class Results:
    """The tables of a sweep as polars frames. Each access reads what has been committed by then."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.folder = Folder(self.path)
        self.manifest = self.folder.manifest()

    def __repr__(self) -> str:
        return f"Results({str(self.path)!r})"

    @property
    def trials(self) -> pl.DataFrame:
        """One row for each architecture and seed."""
        return self.table("trials")

    @property
    def epochs(self) -> pl.DataFrame:
        """One row for each epoch of each trial."""
        return self.table("epochs")

    @property
    def blocks(self) -> pl.DataFrame:
        """One row for each non-empty block of each trial."""
        return self.table("blocks")

    def has_weights(self, trial: int) -> bool:
        """Search trials have none, and the tables may have been copied without them."""
        return self.folder.weights_file(trial).is_file()

    def weights(self, trial: int) -> dict[str, Tensor]:
        """The tensors of a trial's best epoch, named `encoder.*`, `network.*` and `readout.*`."""
        with self.weights_reader(trial, "pt") as file:
            return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118, it is no dict

    def description(self, trial: int) -> dict[str, Any]:
        """What is saved with a trial's weights: its architecture, vocabulary and scaling."""
        with self.weights_reader(trial, "numpy") as file:
            return json.loads(file.metadata()[DESCRIPTION])

    @contextmanager
    def weights_reader(self, trial: int, framework: str) -> Iterator[Any]:
        if not self.has_weights(trial):
            remedy = "Choose a complete trial that is listed or a finalist, in a folder that has its `weights`."
            raise SpecError("trial", trial, f"has no weights. {remedy}")
        file = self.folder.weights_file(trial)
        try:
            with safetensors.safe_open(file, framework) as opened:
                yield opened
        except safetensors.SafetensorError as error:
            raise damaged(file, error) from None

    def network(self, trial: int) -> Network:
        """A trial's trained recurrent network, without its encoder and read-out."""
        from dlstm.models.build import build

        weights = self.weights(trial)
        row = self.trials.row(by_predicate=pl.col("trial") == trial, named=True)
        network = build(architecture_of(row), row["input_size"])
        own = {name.removeprefix("network."): tensor for name, tensor in weights.items() if name.startswith("network.")}
        network.load_state_dict(own)
        return network

    def scan(self, after_batch: int = -1) -> Tables:
        """The tables as of one commit. With `after_batch`, files that hold no later batch are left out."""
        tables = {}
        for table, files in self.folder.committed().items():
            if files:
                new = [file for file in files if batch_of(file) > after_batch]
                scanned = pl.scan_parquet(new or files[0], glob=False, hive_partitioning=False)
                tables[table] = with_current_columns(table, scanned if new else scanned.clear())
            elif self.manifest["format"] == 1 and table in ("growth", "units", "test_parts"):
                tables[table] = empty_table(table)
        for table in set(TABLES) - set(tables):
            raise FileNotFoundError(f"{self.path / table} has no Parquet files")
        return tables

    def table(self, name: str) -> pl.DataFrame:
        """Any table by its name, such as `growth`."""
        name = choice(*TABLES)("table", name)
        return reading([self], lambda: self.scan()[name].sort("trial", maintain_order=True).collect())


def architecture_of(row: Mapping[str, Any]) -> Architecture:
    return Architecture(**{name: row[name] for name in FIELD_RULES if name != "lookahead"})


def config_of(row: Mapping[str, Any]) -> Config:
    train = TrainOptions(**{option: row[column] for option, column in TRAIN_COLUMNS.items()})
    return Config(architecture_of(row), train)


def reading(sources: list[Results], read: Callable[[], Any]) -> Any:
    """Run `read`: again if a sweep ended and merged its files meanwhile, and naming the file if one is damaged."""
    for _ in TABLES:  # each table's merge can spoil one attempt
        try:
            return read()
        except FileNotFoundError:
            continue
        except (pl.exceptions.PolarsError, OSError):
            break
    try:
        return read()
    except FileNotFoundError as error:
        raise DlstmError(f"{error}. Run the sweep again to continue it, or restore the folder from a copy.") from None
    except (pl.exceptions.PolarsError, OSError):
        for file in (file for results in sources for table in TABLES for file in results.folder.files(table)):
            try:
                pl.read_parquet(file, glob=False)
            except (pl.exceptions.PolarsError, OSError) as error:
                raise damaged(file, error) from None
        raise
