"""The jobs and their ops, and what they report."""
