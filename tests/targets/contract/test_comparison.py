"""The suite's judge fails on each kind of difference."""

from dataclasses import asdict
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from tests.support.targets.comparison import assert_holds_source

TABLE = """
    CREATE TABLE t (id int, price numeric(6,2), x float8, v text, day date, at timestamptz,
        a int[]);
    ALTER TABLE t REPLICA IDENTITY FULL;
    INSERT INTO t VALUES (1, 1.5, 0, '', 'infinity', '1970-01-01 00:00:01+00', '{1,NULL}')
"""
ALIKE = [
    {},
    {"a": "[1,null]"},
    {"price": Decimal("1.500000000"), "id": Decimal(1)},
    {"price": "1.5", "a": "{1,NULL}", "day": "infinity", "_rescued": None},
    {"at": datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC)},
]
UNLIKE = [
    *[{"price": Decimal("1.501")}, {"x": -0.0}, {"v": None}, {"v": " "}, {"at": 1_000_001}],
    *[
        {"a": [1]},
        {"a": "{1,0}"},
        {"a": "[1,0]"},
        {"_rescued": None},
        {"_rescued": {"day": "-infinity"}},
    ],
    *[{"day": date.max}, {"day": date.max, "_rescued": None}],
]


@pytest.mark.slow
@pytest.mark.parametrize("target_name", ["delta"], indirect=True)
def test_the_judge_takes_other_spellings_and_no_other_values(bench, monkeypatch):
    bench.play(TABLE)
    bench.sync()
    status = asdict(bench.table("t"))
    [row], types = bench.kit.rows(status["location"]), bench.kit.types(status["location"])

    def passes(rows, types=types):
        monkeypatch.setattr(bench.kit, "rows", lambda _: rows)
        monkeypatch.setattr(bench.kit, "types", lambda _: types)
        try:
            assert_holds_source(bench.url, bench.kit, status)
        except AssertionError:
            return False
        return True

    assert [change for change in ALIKE if not passes([row | change])] == []
    assert [change for change in UNLIKE if passes([row | change])] == []
    assert not passes([])
    assert not passes([row, row])
    assert not passes([row], types | {"id": "long"})
    assert not passes([row], types | {"dropped": "string"})
