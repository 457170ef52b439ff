"""Files in key order have their keys read once. Any other is read at each step."""

import random

import pytest

from cdc_assets.model.schema import Column, Schema
from cdc_assets.targets.delta.direct import draft, files, ranks
from tests.support.direct_tables import Table
from tests.support.histories import exact

ROWS = 400
GAPPED = sorted(random.Random(1).sample(range(-600, 600), ROWS))


@pytest.fixture
def reads(monkeypatch):
    """The paths of the files whose keys are read."""
    monkeypatch.setattr(ranks, "_FEWEST_ROWS", 100)
    monkeypatch.setattr(files, "_KEY_ROWS", 50)
    monkeypatch.setattr(draft, "_ranks", ranks.Remembered())
    paths, read_keys = [], files.read_keys

    def noting(folder, file, schema):
        paths.append(file.path)
        return read_keys(folder, file, schema)

    monkeypatch.setattr(files, "read_keys", noting)
    return paths


def copied(folder, keys, kind="bigint"):
    schema = Schema((Column(1, "id", kind, ""), Column(2, "body", "string", "")), (1,))
    return Table(folder, schema).copy([(key, "old") for key in keys])


def churn(table, keys, steps=6):
    """Each step also names the table's ends, and a key that may lie in a gap."""
    rng, held = random.Random(2), {key: (key, "old") for key in keys}
    for step in range(steps):
        chosen = {min(keys), max(keys), *rng.sample(keys, 5), min(keys) + rng.randrange(ROWS)}
        pairs = [((key, None), rng.choice([None, (key, str(step))])) for key in sorted(chosen)]
        for (key, _), row in pairs:
            held[key] = row
        table.change(*pairs)
        assert table.by_deltalake() == exact(filter(None, held.values()))


@pytest.mark.parametrize(
    ("keys", "kind", "times"),
    [
        pytest.param(GAPPED, "smallint", 1, id="with gaps"),
        pytest.param(range(-(2**63), ROWS - 2**63), "bigint", 1, id="the least"),
        pytest.param(range(2**63 - ROWS, 2**63), "bigint", 1, id="the greatest"),
        pytest.param(range(0, 100 * ROWS, 100), "int", 6, id="far apart"),
        pytest.param([-(2**63), *range(ROWS), 2**63 - 1], "bigint", 6, id="both ends"),
        pytest.param([1, 0, *range(2, ROWS)], "int", 6, id="disorder in a piece"),
        pytest.param([*range(50, 100), *range(50), *range(100, ROWS)], "int", 6, id="of pieces"),
    ],
)
def test_the_right_rows_are_deleted(tmp_path, reads, keys, kind, times):
    table = copied(tmp_path, keys, kind)
    [file] = table.files
    churn(table, list(keys))
    assert reads.count(file.path) == times


@pytest.mark.parametrize("twice", [20, 49], ids=["in a piece", "across pieces"])
@pytest.mark.usefixtures("reads")
def test_a_key_that_a_file_has_twice_shifts_no_row(tmp_path, twice):
    keys = sorted([*range(ROWS), twice])
    table = copied(tmp_path, keys)
    table.change(((0, "old"), None))
    table.change(((twice, "old"), None), ((60, "old"), None))
    assert table.by_deltalake() == exact((k, "old") for k in keys if k not in (0, twice, 60))


def test_what_is_remembered_is_bounded_and_goes_with_its_file(tmp_path, reads, monkeypatch):
    monkeypatch.setattr(ranks, "_MOST_BYTES", 20)
    keys = list(range(ROWS))
    first, second = copied(tmp_path / "first", keys), copied(tmp_path / "second", keys)
    [[kept], [refused]] = first.files, second.files
    churn(first, keys, 2)
    churn(second, keys, 2)
    assert (reads.count(kept.path), reads.count(refused.path)) == (1, 2)

    first.change(*(((key, None), None) for key in keys))
    first.change((None, (0, "new")))
    for key in (100, 101, 102):
        second.change(((key, None), None))
    assert reads.count(refused.path) == 3

    monkeypatch.setattr(ranks, "_KEPT_SECONDS", 0)
    second.change(((103, None), None))
    assert reads.count(refused.path) == 4
