"""The table task's options and encoder. Reading needs polars, which a worker never imports."""

import codecs
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import torch
from torch import Tensor, nn

from dlstm.spec.fields import choice, flag, fold, labels, path_rule, whole
from dlstm.spec.files import locate
from dlstm.support.errors import SpecError
from dlstm.tasks.base import NewData, Task
from dlstm.tasks.data import Data
from dlstm.tasks.layers import one_hot


def _column(field: str, value: Any) -> str:
    return labels(field, [value])[0]


def _target_type(field: str, value: Any) -> str:
    synonyms = {"classes": "class", "classification": "class", "numbers": "number", "regression": "number"}
    return choice("class", "number")(field, synonyms.get(fold(value), value))


def _separator(field: str, value: Any) -> str:
    if (character := "\t" if fold(value) in ("tab", "\\t") else value) not in list(",;\t|: "):
        raise SpecError(field, value, "use one of ',', ';', tab, '|', ':' and ' '.")
    return character


def _encoding(field: str, value: Any) -> str:
    try:
        return codecs.lookup(str(value)).name
    except LookupError:
        raise SpecError(field, value, "not a known encoding. Use a name such as utf-8, cp1252 or utf-16.") from None


@dataclass(frozen=True)
class Table(Task):
    path: Annotated[str, path_rule]
    target: Annotated[str, _column]
    context: Annotated[int, whole(0, 1_000_000)]
    data_seed: Annotated[int, whole(0, 2**32)]
    target_type: Annotated[str | None, _target_type] = None
    inputs: Annotated[tuple[str, ...] | None, labels] = None
    sequence: Annotated[str | None, _column] = None
    window: Annotated[int | None, whole(1, 1_000_000)] = None
    missing: Annotated[tuple[str, ...] | None, labels] = None
    separator: Annotated[str | None, _separator] = None
    decimal: Annotated[str | None, choice(".", ",")] = None
    encoding: Annotated[str | None, _encoding] = None
    row_names: Annotated[bool, flag] = False

    def load(self, base: Path) -> Data:
        from dlstm.tasks.table.loading import load_table

        if not (path := locate(self.path, base)).is_file():
            raise SpecError(
                "path", self.path, "no such file. Give a Parquet or CSV file, from the sweep file's folder."
            )
        return load_table(self, path)

    def encoder(self, data: Data) -> nn.Module:
        return _OneHotCategories(data.codebook["columns"])

    def read(self, path: Path, codebook: Mapping[str, Any]) -> NewData:
        from dlstm.tasks.table.loading import read_table

        return read_table(self, path, codebook["columns"])


class _OneHotCategories(nn.Module):
    """The data holds one number for each column, which for a category is its index."""

    def __init__(self, codes: Sequence[Mapping[str, Any]]) -> None:
        super().__init__()
        self.categories = [(index, len(code["categories"])) for index, code in enumerate(codes) if "categories" in code]

    def forward(self, inputs: Tensor, lengths: Tensor | None) -> Tensor:
        parts, done = [], 0
        for index, count in self.categories:
            parts += [inputs[..., done:index], one_hot(inputs[..., index], count)]
            done = index + 1
        return torch.cat([*parts, inputs[..., done:]], dim=2) if parts else inputs
