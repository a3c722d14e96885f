"""A results folder: Parquet tables, weights and the manifest."""
