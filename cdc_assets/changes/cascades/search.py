"""Finds, with Spark, the rows and events of one table that a replay wants."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import product
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from cdc_assets.changes.cascades import terms
from cdc_assets.changes.cascades.matching import Matcher
from cdc_assets.changes.cascades.terms import (
    Change,
    Found,
    Lookup,
    Participant,
    Row,
    Values,
    Wants,
    require_room,
    underivable,
)
from cdc_assets.changes.cascades.values import Cells, Rescued, cells_for, frame_of, values_of
from cdc_assets.changes.checkpoint import row_bytes
from cdc_assets.changes.identity import condition, is_floating, same
from cdc_assets.changes.keyed import moved
from cdc_assets.model.events import BEFORE, DELETE, INSERT
from cdc_assets.model.schema import Column, Schema, cells_of

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_MAX_BYTES = 128 * 2**20
# Up to so many integers go into the SQL itself, where they let Spark skip files and save a job.
_MAX_LISTED = 1000
_TEXT = Column(0, "text", "string", "")


@dataclass(frozen=True)
class _Test:
    columns: tuple[Column, ...]
    values: Collection[Values]
    prefix: str = ""


@dataclass
class Search:
    table: Participant
    schema: Schema
    base: "DataFrame | None"
    events: "DataFrame | None"
    inserts_only: bool
    matcher: Matcher
    _found: Found = field(default_factory=Found)
    _tests: list[_Test] = field(default_factory=list)
    _values: int = 0

    def __call__(self, wants: Wants) -> Found:
        """`wants` only ever grows."""
        count = sum(map(len, wants.values.values()))
        anew, self._values = count > self._values, count
        if anew:
            self._tests = [self._test(lookup, values) for lookup, values in wants.values.items()]
        parts = []
        if anew and self.base is not None:
            parts.append(_passing(self.base, self._tests))
        # An insert says all there is to say, and takes no row's place in an exact base.
        follows = not self.inserts_only or self.table.reading != "exact"
        if self.events is not None and (anew or follows):
            parts.append(self.events if wants.all_events else self._concerned(self.events, wants))
        if parts:
            base, logged = self._read(parts)
            self._found = Found(base if anew else self._found.base, logged)
        return self._found

    def _columns(self, ids: Sequence[int]) -> tuple[Column, ...]:
        columns = {column.id: column for column in self.schema.columns}
        return tuple(columns[id_] for id_ in ids)

    def _concerned(self, events: "DataFrame", wants: Wants) -> "DataFrame":
        key = self.table.key
        either = [_Test(self._columns(key), wants.keys)] if key else self._tests
        tests = [*self._tests, *(either if key else ())]
        tests += [_Test(test.columns, test.values, BEFORE) for test in either]
        unsure = []
        for lookup in wants.values:
            if free := [column for column in lookup.columns if column not in key]:
                left_out = f"size(array_intersect(_left_out, array({', '.join(map(str, free))})))"
                changes = f"{left_out} < {len(free)} OR {moved(self.schema)}"
                unsure.append(f"_left_out IS NOT NULL AND {left_out} > 0 AND ({changes})")
        return _passing(events, tests, unsure)

    def _test(self, lookup: Lookup, values: set[Values]) -> _Test:
        """For exactly the values that the table has and that count as equal to one of these."""
        columns = self._columns(lookup.columns)
        spellings = {}
        for n, (column, collation) in enumerate(zip(columns, lookup.collations, strict=True)):
            wanted = {value[n] for value in values}
            if is_floating(column.type) and wanted & {"0.0", "-0.0"}:
                raise underivable("it refers to a floating-point zero, which has two signs")
            if collation:
                spellings[n] = self._spellings(column, collation, wanted)
        if spellings:
            values = {
                spelt
                for value in values
                for spelt in product(
                    *(spellings[n][v] if n in spellings else [v] for n, v in enumerate(value))
                )
            }
        return _Test(columns, set(values))

    def _spellings(
        self, column: Column, collation: str, wanted: set[Hashable]
    ) -> dict[Hashable, list[Hashable]]:
        if any(isinstance(value, Rescued) for value in wanted):
            raise underivable("it refers to a text that is not valid in its character set")
        sources = [(self.base, ""), (self.events, "")]
        sources += [] if self.table.key else [(self.events, BEFORE)]
        parts = [
            rows.selectExpr(f"{prefix}{column.cell} AS _text")
            for rows, prefix in sources
            if rows is not None
        ]
        found: list[Hashable] = []
        if parts:
            texts, asked = _union(parts).where("_text IS NOT NULL"), list(map(str, wanted))
            plain = all(text.isascii() and text.isprintable() for text in asked)
            if plain and self.matcher.folds_ascii(collation):
                folded = _Test((_TEXT,), {(text.rstrip(" ").lower(),) for text in asked})
                texts = texts.selectExpr("_text", f"lower(rtrim(_text)) AS {_TEXT.cell}")
                texts = _passing(texts, [folded], ["_text RLIKE '[^ -~]'"])
            found = _collect(texts.select("_text").distinct(), {"_text": "string"})[0].to_pylist()
        self.matcher.learn(collation, [*found, *wanted])
        by_weight = defaultdict(list)
        for text in found:
            by_weight[self.matcher.weight(collation, text)].append(text)
        return {text: by_weight[self.matcher.weight(collation, text)] for text in wanted}

    def _read(self, parts: list["DataFrame"]) -> tuple[list[Row], list[Change]]:
        kept, identifying = self._columns(self.table.columns), self._columns(self.table.identity)
        cells = cells_of(kept) | {BEFORE + n: kind for n, kind in cells_of(identifying).items()}
        marks = ["_sequence_num", "_operation", "_has_before", "_left_out"]
        found = _union([part.select(*({*cells, *marks} & {*part.columns})) for part in parts])
        names = found.columns
        rows = _collect(found, {name: kind for name, kind in cells.items() if name in names})

        def read(columns: tuple[Column, ...], prefix: str) -> list[Row]:
            values = zip(*(values_of(rows, column, prefix) for column in columns), strict=True)
            ids = [column.id for column in columns]
            return [dict(zip(ids, row, strict=True)) for row in values]

        if "_operation" not in names:
            return read(kept, ""), []
        base, logged = [], []
        images = zip(read(kept, ""), read(identifying, BEFORE), strict=True)
        notes = zip(*(rows[name].to_pylist() for name in marks), strict=True)
        for (row, old), (number, operation, has_old, left_out) in zip(images, notes, strict=True):
            if operation is None:
                base.append(row)
            elif operation == DELETE:
                logged.append(Change(number, old, None))
            else:
                given = {id_: value for id_, value in row.items() if id_ not in (left_out or ())}
                before = None if operation == INSERT else old if has_old else row
                logged.append(Change(number, before, given))
        return base, sorted(logged, key=lambda change: change.sequence)


def _union(parts: list["DataFrame"]) -> "DataFrame":
    return reduce(lambda one, other: one.unionByName(other, allowMissingColumns=True), parts)


def _passing(rows: "DataFrame", tests: list[_Test], others: Sequence[str] = ()) -> "DataFrame":
    """Each row, once, that passes one of the `tests` or meets one of the `others`."""
    conditions = list(others)
    for n, test in enumerate(test for test in tests if test.values):
        numbers = [value[0] for value in test.values if type(value[0]) is int]
        integral = [column.type for column in test.columns] in (["smallint"], ["int"], ["bigint"])
        if integral and len(test.values) == len(numbers) <= _MAX_LISTED:
            listed = ", ".join(map(str, numbers))
            conditions.append(f"{test.prefix}{test.columns[0].cell} IN ({listed})")
            continue
        mark = f"_wanted{n}"
        cells: Cells = {mark: ("boolean", [True] * len(test.values))}
        for column, values in zip(test.columns, zip(*test.values, strict=True), strict=True):
            cells |= cells_for(column, values, mark)
        wanted = frame_of(rows.sparkSession, cells).hint("broadcast")
        rows = rows.join(wanted, condition(same(cells_of(test.columns), test.prefix, mark)), "left")
        conditions.append(mark)
    return rows.where(" OR ".join(f"({sql})" for sql in conditions) or "false")


def _collect(rows: "DataFrame", cells: dict[str, str]) -> pa.Table:
    """In one job, and never much more than there is room for."""
    running = "PARTITION BY _part ORDER BY _bytes ROWS UNBOUNDED PRECEDING"
    collected: pa.Table = (
        rows.limit(terms.MAX_ROWS + 1)
        .selectExpr("*", f"{row_bytes(cells)} AS _bytes", "spark_partition_id() AS _part")
        .selectExpr("*", f"sum(_bytes) OVER ({running}) AS _total")
        .where(f"_total - _bytes <= {_MAX_BYTES}")
        .toArrow()
    )
    require_room(len(collected))
    if (pc.max(collected["_total"]).as_py() or 0) > _MAX_BYTES:
        raise underivable(f"it involves more than {_MAX_BYTES // 2**20} MB of rows at once")
    return collected
