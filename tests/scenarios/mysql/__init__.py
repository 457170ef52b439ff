"""The scenarios that only MySQL and MariaDB can play."""

from dataclasses import replace

from tests.scenarios.mysql import (
    binlog,
    cascades,
    keys,
    mariadb,
    row_images,
    schema_changes,
    tables,
    transactions,
    values,
)
from tests.support.dialects import MARIADB, MYSQL

# What the default run has time for, shared scenarios included. The others are slow.
QUICK = {
    "cascades_go_down_several_levels",
    "cascade_reaches_keyless_child_by_collation",
    "collated_keys_split_in_the_servers_order",
    "columns_change_in_place",
    "documents_and_shapes",
    "every_database_is_followed",
    "generated_and_invisible_columns",
    "gh_ost_swaps_in_its_table",
    "minimal_images_leave_columns_out",
    "moments_in_and_off_the_calendar",
    "numbers_at_their_limits",
    "table_is_renamed",
    "table_is_truncated_between_writes",
    "texts_and_bytes",
    "xa_is_decided_in_a_later_sync",
}
# Row events then name their columns and labels, which by default only the DDL does.
AGAIN_WITH_FULL_METADATA = {
    "columns_change_in_place",
    "enum_labels_change_places",
    "generated_and_invisible_columns",
    "numbers_at_their_limits",
    "texts_and_bytes",
}
# MariaDB cannot turn them off.
AGAIN_WITHOUT_GTIDS = {
    "columns_change_in_place",
    "log_file_numbers_gain_a_digit",
    "unread_log_is_purged",
    "xa_is_decided_in_a_later_sync",
}


def scenarios(sql):
    topics = (values, keys, row_images, transactions, schema_changes, tables, cascades, binlog)
    found = [scenario for topic in topics for scenario in topic.scenarios(sql)]

    def again(names, suffix, settings):
        by_name = {scenario.name: scenario for scenario in found}
        return [replace(by_name[n], name=f"{n}_{suffix}", server=settings) for n in sorted(names)]

    found += again(AGAIN_WITH_FULL_METADATA, "full_metadata", {"binlog_row_metadata": "FULL"})
    if sql is MYSQL:
        found += again(AGAIN_WITHOUT_GTIDS, "without_gtids", transactions.NO_GTIDS)
    if sql is MARIADB:
        found += mariadb.SCENARIOS
    return found
