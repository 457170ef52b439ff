"""Debezium's schemas, types and formats, for the sources that read them and the target."""
