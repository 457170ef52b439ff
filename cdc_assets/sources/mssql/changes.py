"""Turns the rows of a change table into events."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdc_assets.model.arrays import Mask, as_mask, id_lists
from cdc_assets.model.errors import InDoubtError
from cdc_assets.model.events import BEFORE, DELETE, INSERT, UPDATE
from cdc_assets.model.schema import SEQUENCE_COLUMN
from cdc_assets.sources.mssql.connection import Row, Session
from cdc_assets.sources.mssql.definition import Instance, Table
from cdc_assets.sources.mssql.offsets import Lsn, lsn_text, transaction_id
from cdc_assets.sources.mssql.types import column_of, expression
from cdc_assets.sources.mssql.values import cells, pieces
from cdc_assets.sources.mssql.window import RANGE, Commit

_DELETED, _INSERTED, _OLD, _NEW = 1, 2, 3, 4
_OPERATIONS = pa.array([None, DELETE, INSERT, None, UPDATE])
# An update of a key is a delete and an insert. By `__$seqval` alone, one row may take a key before
# another has left it, and only the change table itself has the column that says otherwise.
_ORDER = "[__$start_lsn], [__$command_id], [__$seqval], [__$operation]"


class Changes:
    """One table's part of a batch."""

    def __init__(self, table: Table, instance: Instance, commits: Sequence[Commit]) -> None:
        self._table, self._instance, self._commits = table, instance, commits
        self._lobs = [field for field in table.fields if field.is_lob]
        counts = np.array([commit.events for commit in commits])
        self._ends = np.cumsum(counts)
        self._shifts = np.array([c.first_ordinal for c in commits]) - (self._ends - counts)
        self._lsns = pa.array([commit.lsn for commit in commits], pa.binary())
        moments = [round(commit.time * 1e6) for commit in commits]
        self._marks = pa.table(
            {
                "_transaction_id": pa.array([transaction_id(c.lsn) for c in commits], pa.int64()),
                "_commit_position": [lsn_text(commit.lsn) for commit in commits],
                "_commit_time": pa.array(moments, pa.timestamp("us", "UTC")),
            }
        )
        self._done = 0

    def read(self, session: Session, after: Lsn) -> Iterator[pa.Table]:
        """Raises InDoubtError, with the session fit for use, if the rows are not those counted."""
        fields = self._table.fields
        ordinals = {column.id: column.ordinal for column in self._instance.columns}
        wanted = [
            "[__$start_lsn], [__$operation]",
            *(f"sys.fn_cdc_is_bit_set({ordinals[f.id]}, [__$update_mask])" for f in self._lobs),
            *map(expression, fields),
        ]
        rows = session.stream(
            f"SELECT {', '.join(wanted)} FROM {self._instance.change_table}"
            f" WHERE {RANGE} ORDER BY {_ORDER}",
            after,
            self._commits[-1].lsn,
        )
        is_sound = True
        for piece in pieces(rows, fields, may_end=lambda row: bool(row[1] != _OLD)):
            if is_sound and (events := self._events(piece)) is not None:
                yield events
            else:
                is_sound = False
        if not is_sound or self._done != self._ends[-1]:
            raise InDoubtError("bad_change_table", "Its change table lacks some of its rows.")

    def _events(self, piece: list[Row]) -> pa.Table | None:
        lsns, codes, *rest = zip(*piece, strict=True)
        operations = np.array(codes)
        own = np.flatnonzero(operations != _OLD)
        numbers = self._done + np.arange(len(own))
        if not np.array_equal(
            np.flatnonzero(operations == _OLD) + 1, np.flatnonzero(operations == _NEW)
        ):
            return None
        if numbers[-1] >= self._ends[-1]:
            return None
        commit = np.searchsorted(self._ends, numbers, side="right")
        if not pa.array(lsns, pa.binary()).take(own).equals(self._lsns.take(commit)):
            return None
        self._done += len(own)
        changed = {
            field.id: as_mask(pa.array(bits, pa.bool_()))[own]
            for field, bits in zip(self._lobs, rest, strict=False)
        }
        marks = self._marks.take(commit)
        return pa.table(
            {
                SEQUENCE_COLUMN: self._shifts[commit] + numbers,
                "_operation": _OPERATIONS.take(operations[own]),
                **dict(zip(marks.column_names, marks.columns, strict=True)),
                "_has_before": operations[own] != _INSERTED,
                **self._images(
                    cells(self._table.fields, rest[len(self._lobs) :]), operations, own, changed
                ),
            }
        )

    def _images(
        self,
        found: dict[str, pa.Array],
        operations: np.ndarray,
        own: np.ndarray,
        changed: dict[int, Mask],
    ) -> dict[str, pa.Array]:
        """`own` has each event's last row, and `changed` its bit for each large column."""
        kinds, key = operations[own], self._table.key
        is_update = kinds == _NEW
        new_rows = pa.array(own, mask=kinds == _DELETED)
        old_rows = pa.array(own - is_update, mask=kinds == _INSERTED)
        images: dict[str, pa.Array] = {}
        left_out = {}
        for field in self._table.fields:
            names = list(column_of(field).cells)
            images |= {name: found[name].take(new_rows) for name in names}
            kept = is_update & ~changed[field.id] if field.is_lob else None
            if not key or field.id in key:
                for name in names:
                    old = found[name].take(old_rows)
                    # The old row has NULL for a large value that the update did not change.
                    old = old if kept is None else pc.if_else(kept, images[name], old)
                    images[BEFORE + name] = old
            elif kept is not None:
                # The new row should have it. If that is NULL too, the replica knows which is meant.
                nulls = [as_mask(images[name].is_null()) for name in names]
                left_out[field.id] = kept & np.logical_and.reduce(nulls)
        if any(mask.any() for mask in left_out.values()):
            images["_left_out"] = id_lists(left_out)
        return images
