"""The way between cells and a replica's own columns."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from cdc_assets.model.errors import CdcError
from cdc_assets.model.schema import RESCUED_COLUMN, SEQUENCE_COLUMN, cells_of
from cdc_assets.targets.sql.hashing import row_hashes
from cdc_assets.targets.sql.rescue import rescued, restored
from cdc_assets.targets.sql.table import Table, arrow_schema_of

DELETE_CELL = "_delete"


class Load:
    """A diff's rows in bounded pieces, as `fields`. The counts are those of the last reading."""

    def __init__(self, table: Table, size: int, cells: Callable[[], Iterable[pa.Table]]) -> None:
        self.table = table
        self.size = size
        """How many rows it has."""
        self.fields = (*table.fields, table.flag)
        self.removals = 0
        self.has_null_keys = False
        self.rescued: Counter[int] = Counter()
        """By column id, how many of the added values the target cannot hold."""
        self._cells = cells

    def __iter__(self) -> Iterator[pa.Table]:
        self.removals, self.rescued = 0, Counter()
        for cells in self._cells():
            yield self._stored(cells)

    def _stored(self, cells: pa.Table) -> pa.Table:
        table, columns, unfit = self.table, [], {}
        removes = cells[DELETE_CELL].combine_chunks().fill_null(False)
        for column in table.schema.columns:
            values, bad = table.holdings[column.id].encode(cells[column.cell].combine_chunks())
            columns.append(values)
            if bad is not None:
                unfit[column.id] = bad = pc.and_not(bad, removes)
                self.rescued[column.id] += bad.true_count
                if table.strict and bad.true_count:
                    raise CdcError(
                        "bad_value",
                        f"The column {column.name} has a value that {table.dialect.system} cannot"
                        f" hold as {table.holdings[column.id].type}.",
                        "Set `on_bad_value: rescue`, or mend the value and copy the table again.",
                    )
        columns += [cells[SEQUENCE_COLUMN], rescued(table, cells, unfit)]
        if table.is_hashed:
            columns.append(hashes(table, cells))
        piece = pa.Table.from_arrays([*columns, removes], schema=arrow_schema_of(self.fields))
        self.removals += removes.true_count
        self.has_null_keys |= any(piece[field.name].null_count for field in table.match)
        return piece


class Keys:
    """Some identities in bounded pieces, as the table's `match`. One may come twice."""

    def __init__(self, table: Table, size: int, cells: Callable[[], Iterable[pa.Table]]) -> None:
        self.table = table
        self.size = size
        self.fields = table.match
        self.has_null_keys = False
        self._cells = cells

    def __iter__(self) -> Iterator[pa.Table]:
        table = self.table
        for cells in self._cells():
            if table.is_hashed:
                columns = [hashes(table, cells)]
            else:
                columns = [
                    table.holdings[column.id].encode(cells[column.cell].combine_chunks())[0]
                    for column in table.schema.key_columns
                ]
            self.has_null_keys |= any(column.null_count for column in columns)
            yield pa.Table.from_arrays(columns, schema=arrow_schema_of(self.fields))


def hashes(table: Table, cells: pa.Table) -> pa.Array:
    return row_hashes(cells, cells_of(table.schema.identity))


def to_cells(table: Table, piece: pa.Table) -> pa.Table:
    """Raises ValueError if the rows hold what we could not have written."""
    cells = {}
    for column in table.schema.columns:
        values = piece[table.names[column.id]].combine_chunks()
        carrier = table.holdings[column.id].carrier
        cells[column.cell] = carrier.decode(values) if carrier else values
    cells = restored(table, cells, piece[table.own(RESCUED_COLUMN)].combine_chunks())
    return pa.table(cells | {SEQUENCE_COLUMN: piece[table.own(SEQUENCE_COLUMN)]})
