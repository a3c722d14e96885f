"""MLflow, as a mirror of the Parquet tables.

`mirror_process` starts the process that `process` runs. There, `mirror` turns rows into the `runs` that one of the
`sinks` stores, and `artifacts` adds pictures and models. `own_store` is the only module that looks inside MLflow's
database. `server` serves that database for `dlstm ui`.
"""
