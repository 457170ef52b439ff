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

# Those that the default run has time for.
QUICK = {
    "column_and_key_are_renamed",
    "column_is_added",
    "columns_are_widened_by_a_rewrite",
    "early_write_commits_late",
    "key_moves_on_away_and_back",
    "keyless_duplicates_are_counted",
    "keys_are_left_and_used_again",
    "moments_beyond_the_calendar",
    "odd_table_names",
    "refused_newcomer_stops_no_other_table",
    "refused_when_a_policy_hides_rows",
    "rewrite_changes_values",
    "row_moves_between_partitions",
    "slot_is_dropped",
    "table_is_dropped",
    "table_is_truncated_between_writes",
    "tables_appear",
    "tables_swap_names",
    "toast_is_left_out",
    "transaction_exceeds_the_batch",
}


def scenarios(sql):
    topics = (rows, keys, values, schema_changes, tables, partitions, slots, refusals)
    return [scenario for topic in topics for scenario in topic.SCENARIOS]
