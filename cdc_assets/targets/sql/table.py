"""A replica as a database has it."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from cdc_assets.model.columnar import arrow_type
from cdc_assets.model.schema import RESCUED_COLUMN, SEQUENCE_COLUMN, Column, Schema, element_type
from cdc_assets.targets.sql.holding import Holding
from cdc_assets.targets.sql.names import DELETE_COLUMN, HASH_COLUMN, Name

if TYPE_CHECKING:
    from cdc_assets.targets.sql.dialect import Dialect


class Field(NamedTuple):
    name: str
    type: str
    arrow: pa.DataType
    """What `Session.load` is given, and `Session.unload` gives back."""


def arrow_schema_of(fields: tuple[Field, ...]) -> pa.Schema:
    return pa.schema((field.name, field.arrow) for field in fields)


@dataclass(frozen=True)
class Table:
    """Every column may be NULL, a key's too."""

    dialect: "Dialect"
    name: Name
    schema: Schema
    strict: bool = False

    @cached_property
    def names(self) -> dict[int, str]:
        return self.dialect.naming.columns(self.schema)

    @cached_property
    def holdings(self) -> dict[int, Holding]:
        return {column.id: self.dialect.holding(column.type) for column in self.schema.columns}

    def own(self, column: str) -> str:
        """The database's name for one of ours."""
        return self.dialect.naming.fit(column)

    @cached_property
    def is_hashed(self) -> bool:
        """Whether rows are matched on `_row_hash`, because the key would not do."""

        def matches(column: Column) -> bool:
            holding = self.holdings[column.id]
            is_plain = column.type not in ("float", "double") and not element_type(column.type)
            return is_plain and holding.matches and not (column.rescuable or holding.unfit)

        key = self.schema.key_columns
        return not (0 < len(key) <= self.dialect.max_key_columns and all(map(matches, key)))

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        dialect = self.dialect
        fields = [self._field(self.names[column.id], column.type) for column in self.schema.columns]
        fields.append(self._field(self.own(SEQUENCE_COLUMN), "bigint"))
        fields.append(Field(self.own(RESCUED_COLUMN), dialect.rescued_type, pa.string()))
        if self.is_hashed:
            fields.append(Field(self.own(HASH_COLUMN), dialect.hash_type, pa.string()))
        return tuple(fields)

    @cached_property
    def match(self) -> tuple[Field, ...]:
        """What finds the rows of one identity. They are unique on it if the schema `is_unique`."""
        if self.is_hashed:
            return self.fields[-1:]
        key = {self.names[column.id] for column in self.schema.key_columns}
        return tuple(field for field in self.fields if field.name in key)

    @property
    def ending(self) -> str | None:
        """If there is one, a diff removes only the rows in which this column is NULL."""
        ending = self.schema.ending
        return self.names[ending.id] if ending and not self.schema.is_unique else None

    @property
    def flag(self) -> Field:
        """True in the rows of a load that only remove."""
        return self._field(self.own(DELETE_COLUMN), "boolean")

    @property
    def types(self) -> dict[str, str]:
        return {field.name: field.type for field in self.fields}

    @property
    def layout(self) -> str:
        """All that its key or index depends on."""
        key = ",".join(str(column.id) for column in self.schema.key_columns)
        match = f"{'hash' if self.is_hashed else 'key'}({key})"
        return f"{match} {self.schema.shape.mode} {self.dialect.arrangement(self)}".strip()

    def _field(self, name: str, spark_type: str) -> Field:
        holding = self.dialect.holding(spark_type)
        carried = holding.carrier.type if holding.carrier else arrow_type(spark_type)
        return Field(name, holding.type, carried)
