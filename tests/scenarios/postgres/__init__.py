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

# The default run has time for only the first few of these topics.
SLOW = {
    scenario.name
    for topic in (keys, schema_changes, tables, partitions)
    for scenario in topic.SCENARIOS[2:]
}


def scenarios(sql):
    topics = (rows, keys, values, schema_changes, tables, partitions, slots, refusals)
    return [scenario for topic in topics for scenario in topic.SCENARIOS]
