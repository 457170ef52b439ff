"""Delta Lake tables, written through Spark."""
