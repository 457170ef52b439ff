"""Derives the row events that a source leaves out of its log: its foreign keys' actions."""
