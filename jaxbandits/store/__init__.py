"""The results folder: Parquet parts, the job table and the manifest. Needs no JAX."""
