"""Reads the rows that a table holds now."""
