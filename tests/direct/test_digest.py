"""The digest tells any two multisets of rows apart, and nothing else."""

import random

import pyarrow as pa
import pytest

from cdc_assets.changes.direct import digest
from cdc_assets.changes.direct.digest import Digest
from tests.support.direct_tables import as_arrow
from tests.support.extremes import EXTREMES

LONG = "x" * 256


def all_differ(kinds, tables):
    cells, summing = {f"c{n}": kind for n, kind in enumerate(kinds)}, Digest()
    sums = [summing.of([as_arrow(cells, rows)])[1] for rows in tables]
    return len(set(sums)) == len(tables)


def test_order_and_slicing_do_not_matter(monkeypatch):
    rng, summing = random.Random(1), Digest()
    cells = {f"c{n}": kind for n, kind in enumerate(EXTREMES)}
    rows = [[rng.choice([*values, None, None]) for values in EXTREMES.values()] for _ in range(60)]
    wanted = summing.of([as_arrow(cells, rows)])
    assert wanted[0] == 60
    assert summing.of(as_arrow(cells, [row]) for row in rows) == wanted
    for size in (1, 7, 64):
        monkeypatch.setattr(digest, "_ROWS", size)
        table, cut = as_arrow(cells, rng.sample(rows, 60)), rng.randint(1, 59)
        pieces = [table.slice(cut), table.slice(0, 0), table.slice(0, cut)]
        assert summing.of(pieces) == summing.of([pa.concat_tables(pieces)]) == wanted


def test_what_lies_under_a_null_does_not_matter():
    mask, summing = pa.array([True, False]), Digest()
    lists = pa.ListArray.from_arrays([0, 2, 3], [7, 8, 9], mask=mask)
    numbers = pa.Array.from_buffers(
        pa.int64(), 2, [lists.buffers()[0], pa.array([7, 9]).buffers()[1]]
    )
    clean = pa.table({"a": [None, [9]], "b": [None, 9]})
    assert summing.of([pa.table({"a": lists, "b": numbers})]) == summing.of([clean])


@pytest.mark.parametrize("kind", EXTREMES)
def test_one_changed_cell_is_noticed(kind):
    values = [*EXTREMES[kind], None]
    assert all_differ(["int", kind], [[(1, values[0]), (2, value)] for value in values])


@pytest.mark.parametrize("kind", EXTREMES)
def test_cells_that_change_places_are_noticed(kind):
    for one, other in [EXTREMES[kind][:2], (EXTREMES[kind][0], None)]:
        assert all_differ([kind, kind], [[(one, other)], [(other, one)]])
        assert all_differ(["int", kind], [[(1, one), (2, other)], [(1, other), (2, one)]])


def test_a_repeated_row_is_noticed_also_where_the_counts_agree():
    tables = [[1, 2], [1, 1], [2, 2], [1, 1, 2], [1, 2, 2], [1, 1, 1, 1], [2, 2, 2, 2], []]
    assert all_differ(["int"], [[(n,) for n in table] for table in tables])


def test_texts_that_differ_only_at_one_place_or_by_a_trailing_nul():
    texts = {"x" * size + end for size in (0, 7, 8, 9, 255, 256, 300) for end in ("", "\0", "\0\0")}
    texts |= {LONG[:n] + "y" + LONG[n + 1 :] for n in range(256)}
    texts |= {LONG + "a", LONG + "b", LONG * 9 + "a", LONG * 9 + "b", None}
    assert all_differ(["string"], [[(text,)] for text in texts])
    assert all_differ(["string"] * 2, [[("ab", "")], [("a", "b")], [("", "ab")]])


def test_items_that_move_between_arrays_are_noticed():
    splits = [([1, 2], [3]), ([1], [2, 3]), ([1, 3], [2]), ([1, 2, 3], []), ([1, 2, 3, 0], [])]
    assert all_differ(["array<int>"], [[(one,), (other,)] for one, other in splits])
    assert all_differ(["array<int>"] * 2, [[split] for split in splits])
