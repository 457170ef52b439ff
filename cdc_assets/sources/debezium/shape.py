"""The columns that a run of messages has, and the decoding of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdc_assets.model.arrays import Mask, as_mask
from cdc_assets.model.debezium.fields import Field
from cdc_assets.model.debezium.types import Kind, kind_of
from cdc_assets.sources.debezium.unavailable import unavailable


@dataclass(frozen=True)
class Shape:
    """Column `i` is decoded to `v{i}`, its rescued text to `r{i}`; `o{i}` if it is left out."""

    key: tuple[Field, ...]
    row: tuple[Field, ...]
    """Empty if none of the messages gave a row."""
    connector: str
    inferred: bool

    @cached_property
    def columns(self) -> tuple[Field, ...]:
        """A transformation may have put a field in the key that the row lacks."""
        in_key = {field.name: field for field in self.key}
        in_row = {field.name: field for field in self.row}
        chosen = in_row | in_key if self.inferred else in_row | in_key | in_row
        return tuple(field.unwrapped for field in chosen.values())

    @cached_property
    def kinds(self) -> tuple[Kind, ...]:
        return tuple(kind_of(field, self.is_mysql) for field in self.columns)

    @property
    def is_mysql(self) -> bool:
        return self.connector in ("mysql", "mariadb")

    @cached_property
    def key_names(self) -> tuple[str, ...]:
        return tuple(field.name for field in self.key)

    @property
    def is_partial(self) -> bool:
        """Whether a column that it lacks may still be in the table."""
        return not self.row or (self.inferred and self.row[0].is_wrapper)

    def decode(
        self, keys: pa.Table | None, rows: pa.Array | None, updates: Mask, placeholder: str
    ) -> Iterator[tuple[str, pa.Array]]:
        """The key's columns come from the message's key, which a delete has too."""
        given = {field.name: field for field in (*self.row, *self.key)}
        for number, (field, kind) in enumerate(zip(self.columns, self.kinds, strict=True)):
            left_out = np.zeros(len(updates), bool)
            in_key = keys is not None and field.name in self.key_names
            if keys is not None and in_key:
                values = keys[field.name].combine_chunks()
            else:
                assert rows is not None
                values = pc.struct_field(rows, [rows.type.get_field_index(field.name)])
            if given[field.name].is_wrapper:
                left_out = _unset(values) & updates
                values = pc.struct_field(values, "value")
            if not in_key and (found := unavailable(values, field, placeholder)) is not None:
                left_out |= found
            if left_out.any():
                values = values.take(pa.array(np.arange(len(values)), mask=left_out))
                yield f"o{number}", pa.array(left_out)
            try:
                cells, rescued = kind.decode(values)
            except (ValueError, OverflowError, KeyError, TypeError, pa.ArrowException):
                # The cause may quote the value.
                raise ValueError(f"the column {field.name!r} has no valid {kind.type}") from None
            yield f"v{number}", cells
            if rescued is not None:
                yield f"r{number}", rescued


def _unset(wrappers: pa.StructArray) -> Mask:
    unset = as_mask(wrappers.is_null())
    if "set" in wrappers.type.names:
        return unset | as_mask(pc.invert(pc.struct_field(wrappers, "set")))
    return unset
