"""Random histories of a table, played on plain Python rows, as the staged events would show them.

A row is a tuple in the order of `schema.cells`. Independent histories share one table: the first
cell says which one a row belongs to.
"""

import math
import random
import uuid
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq

from cdc_assets.changes.diff import Traits
from cdc_assets.model.columnar import arrow_type
from cdc_assets.model.events import BEFORE, DELETE, INSERT, UPDATE, event_columns
from cdc_assets.model.schema import Column, Schema
from cdc_assets.spark.sql import read_parquet

COLUMNS = (
    Column(1, "history", "int", "integer"),
    Column(2, "day", "int", "date", rescuable=True),
    Column(3, "level", "double", "double precision"),
    Column(4, "body", "string", "text"),
    Column(5, "readings", "array<float>", "real[]", rescuable=True),
    Column(6, "ratio", "double", "double precision"),
)
KEYED = Schema(COLUMNS, (1, 2, 3))
KEYLESS = Schema(COLUMNS, ())

_KEY_WIDTH = 4
_DAYS = ((1, None), (None, "infinity"), (None, "-infinity"))
_LEVELS = (0.0, -0.0, math.nan)
_READINGS = (([0.0, None], None), ([-0.0, None], None), ([math.nan], None), (None, "{{1}}"))
_POSITIONS = {4: (4,), 5: (5, 6), 6: (7,)}


def exact(rows):
    """A multiset in which -0.0 is not 0.0, and NaN is NaN."""
    return Counter(repr(tuple(row)) for row in rows)


def key_of(row):
    return repr(row[:_KEY_WIDTH])


def frame(spark, folder, columns, records):
    schema = pa.schema({name: arrow_type(kind) for name, kind in columns.items()})
    path = folder / f"{uuid.uuid4().hex}.parquet"
    pq.write_table(pa.Table.from_pylist(records, schema), path)
    return read_parquet(spark, [path], columns)


def rows_frame(spark, folder, schema, rows, later=()):
    columns = schema.cells | {"_sequence_num": "bigint", "_later": "boolean"}
    marked = [(*row, 0, False) for row in rows] + [(*row, 0, True) for row in later]
    return frame(spark, folder, columns, [dict(zip(columns, row, strict=True)) for row in marked])


def events_frame(spark, folder, schema, events):
    return frame(spark, folder, event_columns(schema), events)


def cells_in(rows, schema):
    return exact(row[: len(schema.cells)] for row in rows.select(*schema.cells).collect())


def traits_of(events, truncated=False):
    return Traits(
        inserts_only=all(event["_operation"] == INSERT for event in events),
        left_out=any(event["_left_out"] for event in events),
        truncated=truncated,
    )


class Histories:
    def __init__(self, schema, seed, count=150):
        self.schema = schema
        self.random = random.Random(seed)
        self.tables = [[] for _ in range(count)]
        self.sequence = 0

    @property
    def rows(self):
        return [row for table in self.tables for row in table]

    def truncate(self):
        self.tables = [[] for _ in self.tables]

    def play(self, most, *, inserts_only=False, left_out=True):
        """Up to `most` events in each history, so that each is cut into batches differently."""
        turns = [n for n in range(len(self.tables)) for _ in range(self.random.randint(0, most))]
        self.random.shuffle(turns)
        events = [event for n in turns if (event := self._change(n, inserts_only, left_out))]
        self.random.shuffle(events)
        return events

    def _change(self, history, inserts_only, left_out):
        table, roll = self.tables[history], self.random.random()
        new = self._row(history)
        free = not self.schema.key or key_of(new) not in map(key_of, table)
        if inserts_only or not table or roll < 0.25:
            if not free:
                return None
            table.append(new)
            return self._event(INSERT, None, new, [])
        old = table.pop(self.random.randrange(len(table)))
        if roll < 0.37:
            return self._event(DELETE, old, None, [])
        if not self.schema.key:
            table.append(new)
            return self._event(UPDATE, old, new, [])
        stays = not free or roll < 0.55
        cells = list(old[:_KEY_WIDTH] + new[_KEY_WIDTH:] if stays else new)
        ids = [column for column in _POSITIONS if left_out and self.random.random() < 0.8]
        for position in (position for column in ids for position in _POSITIONS[column]):
            cells[position] = old[position]
        table.append(tuple(cells))
        logged = not stays or self.random.random() < 0.3
        return self._event(UPDATE, old if logged else None, tuple(cells), ids)

    def _row(self, history):
        choose = self.random.choice
        if self.schema.key:
            body = choose((None, str(self.random.random()), str(self.random.random())))
            rest = (body, *choose(_READINGS), choose((*_LEVELS, None, self.random.random())))
            return (history, *choose(_DAYS), choose(_LEVELS), *rest)
        row = [history, None, "infinity", 0.0, None, [0.0, None], None, None]
        position, value = choose(
            ((2, "-infinity"), (2, None), (3, -0.0), (3, math.nan), (4, ""), (5, [-0.0, None]))
        )
        if self.random.random() < 0.6:
            row[position] = value
        return tuple(row)

    def _event(self, operation, before, after, left_out):
        self.sequence += 1
        names = list(self.schema.cells)
        event = dict(zip(names, after or (), strict=False))
        for position in (position for column in left_out for position in _POSITIONS[column]):
            event[names[position]] = None
        image = (before or ())[: _KEY_WIDTH if self.schema.key else None]
        event |= {BEFORE + name: value for name, value in zip(names, image, strict=False)}
        return event | {
            "_sequence_num": self.sequence,
            "_operation": operation,
            "_has_before": before is not None,
            "_left_out": left_out or None,
        }
