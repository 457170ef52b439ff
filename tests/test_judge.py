"""The judge passes a right replica, and fails each way of being nearly right."""

from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from tests.support.judge import assert_replica_equal, read_replica
from tests.support.sources import database_at

DAY = 86_400_000_000


def judge_of(url, folder):
    """Judges a source column of these SQL values against a replica of these cells."""
    source = database_at(url)

    def run(source_type, values, cells, rescued=None):
        rows = len(cells)
        replica = {
            "v": cells,
            "_sequence_num": pa.array(range(rows), pa.int64()),
            "_rescued": pa.array(rescued or [None] * rows, pa.map_(pa.string(), pa.string())),
        }
        write_deltalake(folder, pa.table(replica))
        with source.session() as sql:
            sql(source.dialect.pick(postgres="", mysql="SET sql_mode = '', time_zone = '+02:00'"))
            sql(f"CREATE TABLE t (v {source_type})")
            for value in values:
                sql("INSERT INTO t (v) VALUES (%s)", [value])
        status = {"schema": source.schema, "table": "t", "location": folder, "columns": {"v": "v"}}
        return assert_replica_equal(url, status)

    return run


@pytest.fixture
def judge(database, tmp_path):
    return judge_of(database, tmp_path)


@pytest.fixture
def mysql_judge(mysql_database, tmp_path):
    return judge_of(mysql_database, tmp_path)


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


@pytest.mark.parametrize(
    ("source_type", "values", "cells"),
    [
        ("float", ["1234567.9", None], pa.array([1234567.9, None], pa.float32())),
        ("double", ["0.30000000000000004", "5e-324"], pa.array([0.1 + 0.2, 5e-324])),
        ("tinyint(3) zerofill", [7], pa.array([7], pa.int16())),
        ("year", [0, 2155], pa.array([0, 2155], pa.int16())),
        ("bit(64)", [2**64 - 1], pa.array([Decimal(2**64 - 1)], pa.decimal128(20, 0))),
        ("decimal(9,8)", ["1e-8", 0], pa.array([Decimal("1e-8"), 0], pa.decimal128(9, 8))),
        ("date", ["0000-12-31", "9999-12-31"], pa.array([-719163, 2932896], pa.date32())),
        ("datetime(2)", ["1969-12-31 23:59:59.9"], pa.array([-100_000], pa.timestamp("us"))),
        ("timestamp NULL", ["1970-01-02 02:00"], pa.array([DAY], pa.timestamp("us", "UTC"))),
        ("binary(2)", [b"\xff"], pa.array([b"\xff\0"])),
        ("text CHARSET latin1", ["€é"], pa.array(["€é"])),
    ],
)
def test_equal_mysql_replica_passes(mysql_judge, source_type, values, cells):
    assert mysql_judge(source_type, values, cells) == {}


@pytest.mark.parametrize(
    ("source_type", "values", "cells", "message"),
    [
        ("text", ["a", "a"], ["a", "A"], r"missing 1 x v='a'\s+extra +1 x v='A'"),
        ("text", ["a", "a", "a"], ["a", "a"], "1 rows missing, 0 extra"),
        ("text", [None], [""], "v=NULL"),
        ("int unsigned", [1], pa.array([1], pa.int32()), "'v' is integer, not long"),
        ("float", ["1234567.9"], pa.array([1234570], pa.float32()), "missing 1 x v='1234567.875'"),
        ("json", ['{"k": 1}'], ['{"k":1}'], "1 rows missing, 1 extra"),
        ("binary(2)", [b"a"], [b"a"], "missing 1 x v='6100'"),
        ("datetime", ["1970-01-01"], pa.array([1], pa.timestamp("us")), "00:00:00.000001"),
        ("date", ["0000-00-00"], pa.array([None], pa.date32()), "missing 1 x v='0000-00-00'"),
        ("text, unseen int INVISIBLE", ["a"], ["a"], "not .'v', 'unseen'"),
    ],
)
def test_nearly_equal_mysql_replica_fails(mysql_judge, source_type, values, cells, message):
    with pytest.raises(AssertionError, match=message):
        mysql_judge(source_type, values, pa.array(cells))


def test_rescued_text_stands_for_a_zero_date(mysql_judge):
    cells = pa.array([None, None], pa.date32())
    rescued = mysql_judge("date", ["2020-00-01", None], cells, [{"v": "2020-00-01"}, None])
    assert rescued == {"v": {"2020-00-01"}}


def test_read_replica_reads_an_older_version(tmp_path):
    write_deltalake(tmp_path, pa.table({"v": [1]}))
    write_deltalake(tmp_path, pa.table({"v": [2]}), mode="overwrite")
    assert read_replica(tmp_path, version=0).to_pydict() == {"v": [1]}
    assert read_replica(tmp_path).to_pydict() == {"v": [2]}
