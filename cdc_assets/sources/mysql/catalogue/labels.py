"""Learns the labels of an enum or set that information_schema prints with a ?."""

from collections.abc import Sequence
from dataclasses import replace

import pymysql

from cdc_assets.sources.mysql.catalogue.tables import Row
from cdc_assets.sources.mysql.connection import Connection, is_mariadb, quote, rows
from cdc_assets.sources.mysql.ddl.collations import as_listed
from cdc_assets.sources.mysql.definition import Field, Name
from cdc_assets.sources.mysql.failures import DENIED, number_of

_FIRST_ROWS = 10_000
# The database, table or column is gone; or the table is locked, or changing.
_UNREADABLE = DENIED | {1049, 1146, 1054, 1205, 1412}


def with_labels(
    connection: Connection, name: Name, field: Field, listed: Sequence[str], thorough: bool
) -> Field:
    unknown = [index for index, label in enumerate(field.labels) if label is None]
    if not unknown or field.charset is None:
        return field
    numbers = [index + 1 if field.kind == "enum" else 1 << index for index in unknown]
    try:
        if is_mariadb(connection):
            found = _from_type(connection, name, field, numbers)
        else:
            found = _from_rows(connection, name, field, numbers, thorough)
    except pymysql.MySQLError as error:
        if number_of(error) in _UNREADABLE:
            return field
        raise
    learned: dict[int, str] = {}
    for number, text in found:
        if field.kind == "enum":
            learned[number - 1] = text
        else:
            members = [index for index in range(64) if number >> index & 1]
            if len(members) == len(texts := text.split(",")):
                learned.update(zip(members, texts, strict=True))
    labels = list(field.labels)
    for index in unknown:
        # The column may have been altered since it was listed.
        if index in learned and as_listed(learned[index]) == listed[index]:
            labels[index] = learned[index]
    return replace(field, labels=tuple(labels))


def _from_type(connection: Connection, name: Name, field: Field, numbers: list[int]) -> list[Row]:
    """A recursive query's columns have the types of its first part, so numbers become labels."""
    wanted = " UNION ALL ".join(f"SELECT {number} AS n" for number in numbers)
    return rows(
        connection,
        f"""WITH RECURSIVE labels (number, label) AS (
            SELECT CAST(0 AS UNSIGNED), t.{quote(field.name)}
            FROM (SELECT 1) AS one LEFT JOIN {quote(*name)} AS t ON FALSE
            UNION ALL SELECT n, n FROM labels, ({wanted}) AS wanted WHERE number = 0
        ) SELECT number, label FROM labels WHERE number > 0 AND label IS NOT NULL""",
    )


def _from_rows(
    connection: Connection, name: Name, field: Field, numbers: list[int], thorough: bool
) -> list[Row]:
    """MySQL shows such a label only where a row holds it."""
    source = f"SELECT {quote(field.name)} AS v FROM {quote(*name)}"
    source += "" if thorough else f" LIMIT {_FIRST_ROWS}"
    number = "CAST(v AS UNSIGNED)"
    if field.kind == "enum":
        holds = f"{number} IN ({', '.join(map(str, numbers))}) LIMIT {len(numbers)}"
    else:
        holds = f"{number} & {sum(numbers)} LIMIT {_FIRST_ROWS}"
    text = "CONVERT(v USING utf8mb4)"
    return rows(connection, f"SELECT DISTINCT {number}, {text} FROM ({source}) AS t WHERE {holds}")
