"""How a configuration's seeds ended, as conditions on the rows of a ranking."""

import polars as pl

HAS_SCORE = pl.col("complete") > 0
NEVER_FAILED = pl.col("complete") == pl.col("seeds")
