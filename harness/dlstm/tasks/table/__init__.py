"""The `table` task: a CSV, Parquet or Feather table with one row for each step."""
