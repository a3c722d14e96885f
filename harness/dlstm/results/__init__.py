"""A results folder: Parquet tables, weights and the manifest.

`folder` says where the files are, `schema` what the tables hold, and `manifest` and `commits` what the two JSON files
hold. `reader` reads a `snapshot` of the tables. `writer` and `repair` change them, with the steps in `editing`.
"""
