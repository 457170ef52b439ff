"""The simple cases of diff and compare, on Arrow tables and with no Spark."""
