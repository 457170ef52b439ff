"""Immutable Parquet files of staged events and copied chunks."""
