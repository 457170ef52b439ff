"""The routes that the product is measured against, each tuned as its operator would tune it."""

from benchmarks.debezium.jars import prepare
from benchmarks.debezium.routes import DebeziumRoute, JdbcRoute

__all__ = ["DebeziumRoute", "JdbcRoute", "prepare"]
