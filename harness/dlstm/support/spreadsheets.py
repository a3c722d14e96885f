"""CSV that is safe to open in a spreadsheet."""

import polars as pl

_START_OF_A_FORMULA = r"^([=+\-@\t\r])"


def spreadsheet_safe(frame: pl.DataFrame) -> pl.DataFrame:
    """Return the frame with a ' before any text that a spreadsheet would run as a formula. Numbers stay as they are."""
    cells = pl.col(pl.String)
    is_number = cells.cast(pl.Float64, strict=False).is_not_null()
    quoted = cells.str.replace(_START_OF_A_FORMULA, "'$1")
    return frame.with_columns(pl.when(is_number).then(cells).otherwise(quoted))
