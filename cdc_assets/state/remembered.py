"""Reads all of a table's records again and again, and parses only those that have changed."""

import json
from typing import Any, Generic, TypeVar

from sqlalchemy import JSON, Connection, Select, Text, cast, func

from cdc_assets.state.database import parse

T = TypeVar("T")


class Remembered(Generic[T]):
    """The database gives one text with a line for each row, so idle tables cost almost nothing."""

    def __init__(self, kind: type[T], rows: Select[Any]) -> None:
        """The records are immutable, and have no column of floats or booleans."""
        self._kind, self._rows = kind, rows
        self._is_json = {c.name: isinstance(c.type, JSON) for c in rows.selected_columns}
        self._query: Select[Any] | None = None
        self._records: dict[str, T] = {}

    def fetch(self, connection: Connection) -> list[T]:
        if self._query is None:
            array = (
                func.json_array if connection.dialect.name == "sqlite" else func.json_build_array
            )
            values = (
                cast(column, Text) if self._is_json[column.name] else column
                for column in self._rows.selected_columns
            )
            lines = func.aggregate_strings(cast(array(*values), Text), "\n")
            self._query = self._rows.with_only_columns(lines)
        text, known = connection.scalar(self._query), self._records
        found = text.split("\n") if text else []
        records = self._records = {line: known.get(line) or self._parsed(line) for line in found}
        return list(records.values())

    def _parsed(self, line: str) -> T:
        cells = zip(self._is_json.items(), json.loads(line), strict=True)
        row = {name: json.loads(v) if is_json and v else v for (name, is_json), v in cells}
        return parse(self._kind, row)
