"""How much a trained network uses each tap of its delay lines."""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from dlstm.analysis.evidence import USED_ABLATION
from dlstm.analysis.ranking import Row
from dlstm.analysis.text_tables import TextTable, plain_column, two_digit_column
from dlstm.analysis.words import listing

_MOST_NAMED = 3
_MOST_ROWS = 40


class TapFindings(NamedTuple):
    """The taps of one configuration. `Blocks.taps` returns these."""

    row: Row  # of the ranking
    table: pl.DataFrame  # one row for each `line` and `tap`, with its `offset` and its mean `rms` and `ablation`

    @property
    def title(self) -> str:
        """The task variant and the network, in one line."""
        return f"{self.row['variant']}: the taps of {self.row['name']} (seeds: {self.row['complete']})"

    def text_table(self) -> TextTable:
        """Return `table` as text. Of very many taps, it has those that are used most."""
        rows = self.table.top_k(_MOST_ROWS, by=["ablation", "rms"]).sort("line", "tap")
        columns = [
            plain_column("line", left_aligned=True),
            plain_column("offset", "sees up to"),
            two_digit_column("rms", "rms"),
            two_digit_column("ablation", "ablation"),
        ]
        return TextTable.of(rows.to_dicts(), columns)

    def legend(self) -> str:
        """Return what the columns of the text table mean."""
        text = (
            "sees up to: the latest input that a tap has seen, in steps after the position that is answered. "
            "rms: of the weights that read the tap. ablation: the rise in validation loss when it is held at its mean."
        )
        return text if len(self.table) <= _MOST_ROWS else f"{text} The table has the {_MOST_ROWS} most used."

    def sentences(self) -> Iterator[str]:
        """Yield which taps of each line are used most."""
        if not self.row["beats_constant"]:
            yield "It is not shown to beat a constant answer, so its taps say nothing about the task."
            return
        measured = self.table.drop_nulls("ablation")
        for (line,), taps in measured.group_by("line", maintain_order=True):
            used = taps.filter(pl.col("ablation") > USED_ABLATION).sort("ablation", descending=True)
            sentence = f"Of its {len(taps)} {line} taps, it uses {len(used)}"
            if not used.is_empty():
                offsets = listing([str(offset) for offset in used["offset"].head(_MOST_NAMED)])
                sentence += f", and relies most on what has seen up to {offsets} steps ahead"
            yield f"{sentence}."
        if not measured.is_empty():
            yield "A network uses what it is given, so this does not show which lookahead is needed."


def mean_taps(taps: pl.DataFrame) -> pl.DataFrame:
    """Return one configuration's rows of the table `taps` as means over its seeds."""
    return taps.group_by("line", "tap", "offset").agg(pl.col("rms", "ablation").mean()).sort("line", "tap")
