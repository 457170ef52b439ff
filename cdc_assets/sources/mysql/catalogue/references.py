"""Foreign keys whose actions change the child."""

from collections import defaultdict
from typing import NamedTuple

from cdc_assets.model.schema import Action
from cdc_assets.sources.mysql.catalogue.tables import Listing, create_statement
from cdc_assets.sources.mysql.connection import Connection
from cdc_assets.sources.mysql.ddl.cursor import Cursor
from cdc_assets.sources.mysql.ddl.foreign_keys import ACTIONS, read_actions
from cdc_assets.sources.mysql.ddl.tokens import Dialect, tokenize
from cdc_assets.sources.mysql.definition import Name

_Rules = dict[str, tuple[Action | None, Action | None]]


class ListedReference(NamedTuple):
    name: str
    columns: tuple[str, ...]
    parent: Name
    parent_columns: tuple[str, ...]
    on_delete: Action | None
    on_update: Action | None


def read_references(connection: Connection, listing: Listing) -> dict[Name, list[ListedReference]]:
    usage = listing.read(
        "key_column_usage",
        "constraint_name, ordinal_position, column_name, "
        "referenced_table_schema, referenced_table_name, referenced_column_name",
        "referenced_table_name IS NOT NULL",
    )
    if not usage:
        return {}
    listed_rules = listing.read(
        "referential_constraints",
        "constraint_name, delete_rule, update_rule",
        by=("constraint_schema", "table_name"),
    )
    found = defaultdict(list)
    for table, parts in usage.items():
        rules: _Rules = {
            name: (ACTIONS.get(on_delete), ACTIONS.get(on_update))
            for name, on_delete, on_update in listed_rules.get(table, ())
        }
        # MariaDB lists the rules only to a user who may do more than SELECT.
        for name, actions in sorted((rules or _shown_rules(connection, table)).items()):
            own = sorted(part[1:] for part in parts if part[0] == name)
            if own and any(actions):
                _, columns, databases, parents, parent_columns = zip(*own, strict=True)
                parent = listing.spelled(databases[0]), listing.spelled(parents[0])
                reference = ListedReference(name, columns, parent, parent_columns, *actions)
                found[table].append(reference)
    return dict(found)


def _shown_rules(connection: Connection, table: Name) -> _Rules:
    cursor = Cursor(tokenize(create_statement(connection, table) or "", Dialect()))
    rules = {}
    while cursor.seek("CONSTRAINT"):
        name = cursor.name()
        if cursor.take("FOREIGN KEY"):
            rules[name] = read_actions(cursor.until(",", ")"))
    return rules
