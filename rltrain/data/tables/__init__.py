"""Logs that come as one table: CSV, TSV, xlsx or Parquet."""

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet")
