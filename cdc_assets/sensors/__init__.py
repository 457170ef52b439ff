"""The sensors, which start runs and keep Dagster in step with the state store."""
