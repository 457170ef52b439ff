"""Capture alone, against other readers of the same log."""
