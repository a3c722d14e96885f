"""MLflow, as a mirror of the Parquet tables."""
