"""Kafka topics in Debezium's envelope."""
