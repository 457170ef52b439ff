"""Every scenario. Each table and each step costs a Delta write, so keep both few."""

from tests.scenarios import keys, partitions, refusals, rows, schema_changes, slots, tables, values

SCENARIOS = [
    scenario
    for topic in (rows, keys, values, schema_changes, tables, partitions, slots, refusals)
    for scenario in topic.SCENARIOS
]
