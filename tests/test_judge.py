"""The judge passes a right replica, and fails each way of being nearly right."""

from decimal import Decimal

import psycopg
import pyarrow as pa
import pytest
from deltalake import write_deltalake

from tests.support.judge import assert_replica_equal, read_replica

DAY = 86_400_000_000


@pytest.fixture
def judge(postgres, tmp_path):
    """Judge a source column of these SQL values against a replica of these cells."""

    def run(source_type, values, cells, rescued=None):
        rows = len(cells)
        replica = {
            "v": cells,
            "_sequence_num": pa.array(range(rows), pa.int64()),
            "_rescued": pa.array(rescued or [None] * rows, pa.map_(pa.string(), pa.string())),
        }
        write_deltalake(tmp_path, pa.table(replica))
        source.execute(f"CREATE TABLE judged.t (v {source_type})")
        source.cursor().executemany("INSERT INTO judged.t VALUES (%s)", [[v] for v in values])
        status = {"schema": "judged", "table": "t", "location": tmp_path, "columns": {"v": "v"}}
        return assert_replica_equal(postgres.url(), status)

    with psycopg.connect(postgres.url(), autocommit=True) as source:
        source.execute("CREATE SCHEMA judged")
        yield run
        source.execute("DROP SCHEMA judged CASCADE")


@pytest.mark.parametrize(
    ("source_type", "values", "cells"),
    [
        ("float8", ["NaN", "-0", None], pa.array([None, -0.0, float("nan")])),
        ("date", ["0001-12-31 BC", "10000-01-01"], pa.array([-719163, 2932897], pa.date32())),
        (
            "timestamptz[]",
            ['{"10000-01-01 00:00:00.000001Z",NULL}', "{}", None],
            pa.array([[2932897 * DAY + 1, None], [], None], pa.list_(pa.timestamp("us", "UTC"))),
        ),
        ("numeric(4,2)", ["1.5"], pa.array([Decimal("1.50")], pa.decimal128(4, 2))),
        ("interval", ["1 day 02:00"], pa.array(["P1DT2H"])),
    ],
)
def test_equal_replica_passes(judge, source_type, values, cells):
    assert judge(source_type, values, cells) == {}


@pytest.mark.parametrize(
    ("source_type", "values", "cells", "message"),
    [
        ("text", ["a", "b"], ["a", "c"], r"missing 1 x v='b'\s+extra +1 x v='c'"),
        ("text", ["a", "a", "a"], ["a", "a"], "1 rows missing, 0 extra"),
        ("text", [None], [""], "v=NULL"),
        ("int4", ["1"], [1], "'v' is long, not integer"),
        ("float8", ["-0"], [0.0], "missing 1 x v='-0'"),
        ("text[]", ["{NULL}"], [["NULL"]], "missing 1 x v='{NULL}'"),
        ("char(3)", ["a"], ["a"], "missing 1 x v='a  '"),
        ("varchar(1)", ["a"], ["ab"], "extra +1 x v='ab'"),
        ("numeric", ["1.0"], ["1.00"], "extra +1 x v='1.00'"),
        ("uuid", [None], ["nonsense"], "does not cast back"),
    ],
)
def test_nearly_equal_replica_fails(judge, source_type, values, cells, message):
    with pytest.raises(AssertionError, match=message):
        judge(source_type, values, pa.array(cells))


def test_rescued_text_stands_for_its_cell_and_is_returned(judge):
    cells = pa.array([None, None], pa.date32())
    rescued = judge("date", ["infinity", None], cells, [{"v": "infinity"}, None])
    assert rescued == {"v": {"infinity"}}


@pytest.mark.parametrize(
    ("cell", "rescued", "message"),
    [
        (None, {"v": "-infinity"}, "1 rows missing, 1 extra"),
        (0, {"v": "infinity"}, "has a value beside"),
        (None, {"other": "infinity"}, "holds 'other'"),
        (None, {}, "empty map"),
    ],
)
def test_wrong_rescue_fails(judge, cell, rescued, message):
    with pytest.raises(AssertionError, match=message):
        judge("date", ["infinity"], pa.array([cell], pa.date32()), [rescued])


def test_read_replica_reads_an_older_version(tmp_path):
    write_deltalake(tmp_path, pa.table({"v": [1]}))
    write_deltalake(tmp_path, pa.table({"v": [2]}), mode="overwrite")
    assert read_replica(tmp_path, version=0).to_pydict() == {"v": [1]}
    assert read_replica(tmp_path).to_pydict() == {"v": [2]}
