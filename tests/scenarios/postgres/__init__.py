"""The scenarios that only PostgreSQL can play."""

from tests.scenarios.postgres import (
    keys,
    partitions,
    refusals,
    rows,
    schema_changes,
    slots,
    tables,
    values,
)


def scenarios(sql):
    topics = (rows, keys, values, schema_changes, tables, partitions, slots, refusals)
    return [scenario for topic in topics for scenario in topic.SCENARIOS]
