"""Whether a statement can reach tables that it does not name."""

import re
from collections.abc import Collection

from cdc_assets.sources.mysql.catalogue.tables import SYSTEM_DATABASES, Listing, can_exist
from cdc_assets.sources.mysql.connection import Connection, one, rows
from cdc_assets.sources.mysql.definition import Name

_GRANTS = """
SELECT privilege_type, NULL, NULL FROM information_schema.user_privileges WHERE grantee = %s
UNION ALL SELECT privilege_type, table_schema, NULL
    FROM information_schema.schema_privileges WHERE grantee = %s
UNION ALL SELECT privilege_type, table_schema, table_name
    FROM information_schema.table_privileges WHERE grantee = %s
"""
# Their rows are those of other tables.
_FRONTS = frozenset({"mrg_myisam", "federated", "spider", "connect"})


def side_effects(connection: Connection, names: Collection[Name]) -> bool:
    """True if one is a view, a routine or a table with triggers, or if we could not see that."""
    # Hosted services write a heartbeat to `mysql`, whose tables can have no triggers.
    names = [name for name in names if name[0] != "mysql"]
    listing = Listing(connection, names)
    tables = listing.read("tables", "table_type, engine")
    if any(
        "VIEW" in table_type or (engine or "").lower() in _FRONTS
        for [(table_type, engine), *_] in tables.values()
    ):
        return True
    if listing.read("triggers", "1", by=("event_object_schema", "event_object_table")):
        return True
    databases = {
        listing.spelled(database)
        for [database] in rows(connection, "SELECT schema_name FROM information_schema.schemata")
    } - SYSTEM_DATABASES
    others = [(listing.spelled(d), name) for d, name in names if (d, name) not in tables]
    others = [name for name in others if name[0] in databases]
    grants = _Grants(connection)
    return (
        _any_routine(connection, [(listing.spelled(d), name) for d, name in names])
        or not all(grants.has("TRIGGER", *map(listing.spelled, name)) for name in tables)
        or not all(grants.has("SELECT") or grants.has("EXECUTE", d) for d, _ in others)
    )


def _any_routine(connection: Connection, names: list[Name]) -> bool:
    """The server decides: it takes a routine's name without regard to case or accents."""
    sql = (
        "SELECT 1 FROM information_schema.routines WHERE routine_schema = %s AND routine_name IN %s"
    )
    plain = [name for name in names if all(map(can_exist, name))]
    return any(
        rows(connection, sql, database, tuple(name for d, name in plain if d == database))
        for database in {database for database, _ in plain}
    )


class _Grants:
    """Those that the user surely has. One that comes by a role or a pattern is not counted."""

    def __init__(self, connection: Connection) -> None:
        user, _, host = one(connection, "SELECT CURRENT_USER()")[0].rpartition("@")
        grantee = f"'{user}'@'{host}'"
        revokes = rows(connection, "SHOW GLOBAL VARIABLES LIKE 'partial_revokes'")
        revoked = any(value == "ON" for _, value in revokes) and any(
            grant.startswith("REVOKE") for [grant] in rows(connection, "SHOW GRANTS")
        )
        self._held = {
            (privilege, database and re.sub(r"\\([_%])", r"\1", database), table)
            for privilege, database, table in rows(connection, _GRANTS, grantee, grantee, grantee)
            if database or not revoked
        }

    def has(self, privilege: str, database: str | None = None, table: str | None = None) -> bool:
        levels = (None, None), (database, None), (database, table)
        return any((privilege, *level) in self._held for level in levels)
