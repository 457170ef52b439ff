"""The assets, and the definitions that gather everything Dagster loads."""
