"""Diff and fold: DataFrames in, DataFrames out."""
