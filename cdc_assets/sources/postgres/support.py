"""Whether and how a table can be replicated: its key, its columns, or why it is refused."""

from typing import Literal

import pyarrow as pa
from psycopg import sql

from cdc_assets.model.columnar import plain_value
from cdc_assets.model.config import ReplicatorConfig
from cdc_assets.model.errors import Problem
from cdc_assets.model.events import TableInfo
from cdc_assets.model.schema import Column, Fill, Schema
from cdc_assets.sources.postgres.catalogue import Attribute, Part, Table
from cdc_assets.sources.postgres.connection import Connection, major_version
from cdc_assets.sources.postgres.positions import is_standby
from cdc_assets.sources.postgres.values import decode_column

Use = Literal["publish", "follow", "copy", "copy_from_standby"]
"""What we have to do with a table. To follow it is to read what a DBA has published."""


def use_of(replicator: ReplicatorConfig, connection: Connection) -> Use:
    if replicator.copying.mode != "only":
        return "publish" if replicator.source.manage else "follow"
    return "copy_from_standby" if replicator.source.copy_url or is_standby(connection) else "copy"


def describe(table: Table, connection: Connection, use: Use) -> TableInfo:
    key = key_of(table)
    columns = tuple(_column(table, attribute) for attribute in table.columns)
    omitted = [a.name for a in table.root.attributes if not a.dropped and not a.logged]
    return TableInfo(
        id=str(table.root.oid),
        schema_name=table.root.schema,
        name=table.root.name,
        schema=Schema(columns, tuple(column.id for column in columns if column.name in key)),
        warnings=tuple(
            f"The generated column {name} is left out, as the log does not carry it."
            for name in omitted
        ),
        refusal=_refusal(table, omitted, connection, use),
    )


def key_of(table: Table) -> tuple[str, ...]:
    """The columns that are unique across the table and logged for every update and delete."""
    keys = {_key_of_leaf(leaf) for leaf in table.leaves} or {table.root.primary_key}
    key = keys.pop()
    spans_leaves = all(set(part.partitioned_by) <= set(key) for part in table.parts)
    logged = set(key) <= {column.name for column in table.columns}
    return key if not keys and spans_leaves and logged else ()


def to_publish(table: Table) -> list[Part]:
    """Publishing a root publishes its future partitions too. Only its key makes that harmless."""
    return [table.root] if table.root.primary_key and not table.root.unlogged else table.leaves


def _key_of_leaf(leaf: Part) -> tuple[str, ...]:
    return {"i": leaf.identity_index, "n": ()}.get(leaf.identity, leaf.primary_key)


def _column(table: Table, attribute: Attribute) -> Column:
    kind = table.types[attribute.number]
    identity = (attribute.number, attribute.name, kind.spark, attribute.type_name, kind.rescuable)
    column = Column(*identity)
    for leaf in table.leaves:
        for own in leaf.attributes:
            if own.name == attribute.name and own.missing is not None:
                cells = decode_column(pa.array([own.missing]), column)
                rescued = cells[column.rescue][0].as_py() if column.rescuable else None
                return Column(*identity, Fill(plain_value(cells[column.cell][0]), rescued))
    return column


def _refusal(table: Table, omitted: list[str], connection: Connection, use: Use) -> Problem | None:
    user = sql.Identifier(connection.info.user).as_string()
    if use in ("copy", "copy_from_standby"):
        return _copy_problem(table, user, on_standby=use == "copy_from_standby")
    for leaf in table.leaves:
        if problem := _storage_problem(leaf) or _identity_problem(table, leaf):
            return problem
        identified_by = leaf.identity_index or leaf.primary_key
        needs = omitted if leaf.identity == "f" else [n for n in omitted if n in identified_by]
        if needs and major_version(connection) >= 18:
            return Problem(
                "generated_identity",
                f"The replica identity of {leaf.full_name} holds the virtual column {needs[0]}.\n"
                "Publishing it would make the application's UPDATEs and DELETEs on it fail.",
                "Use a primary key of stored columns as its replica identity.",
            )
        if problem := _reading_problem(leaf, user):
            return problem
    for part in to_publish(table):
        if use == "publish" and not part.owned and not part.membership:
            return Problem(
                "missing_grant",
                f"Only the owner of {part.full_name} may publish it, and {user} is not.",
                f"Grant its owner's role to {user}, or:  "
                f"ALTER TABLE {sql_name(part)} OWNER TO {user};",
            )
    return None


def _copy_problem(table: Table, user: str, *, on_standby: bool) -> Problem | None:
    for leaf in table.leaves:
        # A standby has no rows of an unlogged table.
        if (on_standby or leaf.kind == "f") and (problem := _storage_problem(leaf)):
            return problem
        if problem := _reading_problem(leaf, user):
            return problem
    return None


def _storage_problem(leaf: Part) -> Problem | None:
    if leaf.kind == "f":
        return Problem(
            "foreign_partition",
            f"The partition {leaf.full_name} is a foreign table, so its changes are not logged.",
            "Detach it, or leave its table out with `tables.exclude`.",
        )
    if leaf.unlogged:
        return Problem(
            "unlogged",
            f"{leaf.full_name} is unlogged, so its changes are not in the log.",
            f"To replicate it:  ALTER TABLE {sql_name(leaf)} SET LOGGED;",
        )
    return None


def _identity_problem(table: Table, leaf: Part) -> Problem | None:
    if leaf.identity == "f" or key_of(table):
        return None
    if _key_of_leaf(leaf):
        # Let a sibling that has no identity at all be the one that is named.
        if any(not _key_of_leaf(other) and other.identity != "f" for other in table.leaves):
            return None
        cause = (
            f"The replica identity of {leaf.full_name} does not identify a row in the log: it has "
            "a generated column, or is not the same in every partition and unique across them."
        )
    else:
        default = "a deferrable primary key" if leaf.key_constraint else "no primary key"
        state = {
            "d": f"has {default}, and its replica identity is DEFAULT",
            "n": "has replica identity NOTHING",
            "i": "has lost the index that was its replica identity",
        }[leaf.identity]
        cause = (
            f"{leaf.full_name} {state}.\nPublishing it would make the application's UPDATEs and "
            "DELETEs on it fail, so it was left out."
        )
    remedy = f"To replicate it:  ALTER TABLE {sql_name(leaf)} REPLICA IDENTITY FULL;"
    return Problem("no_replica_identity", cause, remedy)


def _reading_problem(leaf: Part, user: str) -> Problem | None:
    if not leaf.readable:
        schema = sql.Identifier(leaf.schema).as_string()
        return Problem(
            "missing_grant",
            f"{user} has no permission to read {leaf.full_name}.",
            f"GRANT USAGE ON SCHEMA {schema} TO {user}; "
            f"GRANT SELECT ON {sql_name(leaf)} TO {user};",
        )
    if leaf.row_security:
        return Problem(
            "row_security",
            f"Row-level security on {leaf.full_name} would hide rows from the copy.",
            f"To replicate it:  ALTER ROLE {user} BYPASSRLS;",
        )
    return None


def sql_name(part: Part) -> str:
    return sql.Identifier(part.schema, part.name).as_string()
