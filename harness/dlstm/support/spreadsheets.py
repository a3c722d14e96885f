"""CSV that is safe to open."""

import polars as pl


def spreadsheet_safe(frame: pl.DataFrame) -> pl.DataFrame:
    """A spreadsheet would run text that starts like a formula, so such text gets a ' in front. Numbers stay."""
    cells = pl.col(pl.String)
    is_number = cells.cast(pl.Float64, strict=False).is_not_null()
    return frame.with_columns(pl.when(is_number).then(cells).otherwise(cells.str.replace(r"^([=+\-@\t\r])", "'$1")))
