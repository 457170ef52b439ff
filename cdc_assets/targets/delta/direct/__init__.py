"""Writes Delta commits from Arrow, with no Spark: new files, and deletion vectors for old rows."""
