"""The `table` task: a Parquet or CSV file with one row a step."""
