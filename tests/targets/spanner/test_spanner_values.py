"""Every cell comes back as it was written, and names and keys are those that the docs promise."""

import re
from decimal import Decimal

import pytest

from cdc_assets.model.errors import CdcError, InDoubtError
from tests.support.targets.sql_replica import SqlReplica, every_value, schema_of

pytestmark = pytest.mark.slow


def primary_key(kit, location):
    return [
        name
        for (name,) in kit.query(
            "SELECT column_name FROM information_schema.index_columns"
            f" WHERE table_schema = '{kit.prefix}a' AND table_name = '{location.split('/')[-1]}'"
            " ORDER BY ordinal_position"
        )
    ]


def by_id(replica):
    return sorted(replica.kit.rows(replica.location), key=lambda row: row["id"])


def test_every_value_comes_back_and_finds_its_own_row(kit):
    schema, rows = every_value()
    replica = SqlReplica(kit, schema)
    replica.write(rows)
    replica.assert_holds(rows)
    assert replica.export()[0].is_mendable
    replica.assert_holds(rows[::3], among=rows[::3] * 2)

    replica.write([row | {"_delete": True} for row in rows[::2]], "by_group")
    replica.assert_holds(rows[1::2])


def test_a_decimal_is_numeric_only_where_that_rounds_nothing(kit):
    schema = schema_of(id="int", a="decimal(38,9)", b="decimal(11,10)", c="decimal(30,0)")
    largest = Decimal("-" + "9" * 29 + "." + "9" * 9)
    rows = [
        (1, largest, Decimal("1e-10"), Decimal("9" * 30)),
        (2, Decimal("1e-9"), None, None),
        (3, Decimal(0), None, None),
    ]
    replica = SqlReplica(kit, schema)
    replica.write(rows)

    replica.assert_holds(rows)
    assert [(row["a"], row["b"], row["c"]) for row in by_id(replica)] == [
        (largest, "0.0000000001", "9" * 30),
        (Decimal("1e-9"), None, None),
        (0, None, None),
    ]


def test_a_value_that_does_not_fit_is_rescued_or_refused(kit):
    replica = SqlReplica(kit, schema_of(id="int", v="string", day="date", raw="binary"))
    longest = "é" * 2_621_440
    rows = [(1, "a" * 2_621_441, -3_000_000, None), (2, longest, None, b"\xff" * 10 * 2**20)]
    replica.write(rows)

    first, second = by_id(replica)
    assert (first["v"], first["day"], second["_rescued"]) == (None, None, None)
    assert first["_rescued"] == {"v": rows[0][1], "day": "-6244-04-12"}
    assert replica.inspect().rescued == 2
    with pytest.raises(CdcError, match="has no room"):
        replica.write([(3, None, None, b"\xff" * (10 * 2**20 + 1))], "append")
    replica.assert_holds(rows)


def test_a_text_key_is_the_primary_key_and_one_too_long_is_refused(kit):
    replica = SqlReplica(kit, schema_of((1, 2), code="string", part="int", v="int"))
    replica.write([("a" * 8000, 1, 0), (None, None, 0), ("", None, 0)])
    with pytest.raises(CdcError, match="a key of more than 8000 bytes"):
        replica.write([("a" * 8001, 1, 0)], "by_key")
    replica.write([(None, None, 1), {"c1": "", "_delete": True}], "by_key")
    replica.write([{"c1": "a" * 9000, "_delete": True}], "by_key")

    replica.assert_holds([("a" * 8000, 1, 0), (None, None, 1)])
    assert primary_key(kit, replica.location) == ["code", "part"]


@pytest.mark.parametrize(("key", "first"), [((1,), "id"), ((), "x_row_hash")])
def test_a_history_loses_only_its_open_rows(kit, key, first):
    replica = SqlReplica(kit, schema_of(key, "history", id="int"))
    replica.write([(1, 10, 20), (1, 20, None), (2, 10, None)])
    replica.write([(1, 20, 30), (1, 30, None), {"c1": 1, "_delete": True}], "by_group")

    ones = [(1, 10, 20), (1, 20, 30), (1, 30, None)]
    replica.assert_holds([*ones, (2, 10, None)])
    replica.assert_holds(ones, among=[{"c1": 1}])
    assert primary_key(kit, replica.location) == [first, "x_valid_to", "cdc_row_serial"]


def test_a_value_that_we_could_not_have_written_puts_the_replica_in_doubt(kit):
    replica = SqlReplica(kit, schema_of(id="int", n="decimal(5,2)", small="smallint"))
    replica.write([(1, None, None)])
    for change in ("n = 0.001", "n = NULL, small = 70000"):
        kit.dml(f"UPDATE {kit.name(replica.location)} SET {change} WHERE TRUE")
        with pytest.raises(InDoubtError, match="cannot have written"):
            replica.export()


def test_names_follow_spanners_rule_which_the_emulator_does_not_enforce(kit):
    names = ["_id", "1st", "prix €", "ID", "id", "select", "cdc_row_serial", "x" * 200, ""]
    replica = SqlReplica(kit, schema_of((), **dict.fromkeys(names, "int")), name="_Order Lines")
    replica.write([tuple(range(len(names)))])

    replica.assert_holds([tuple(range(len(names)))])
    found = kit.query(
        "SELECT table_name, column_name FROM information_schema.columns"
        f" WHERE STRPOS(table_schema, '{kit.prefix}') > 0"
    )
    assert ["x_order_lines", "x_id"] in found
    assert all(re.fullmatch(r"[a-z][a-z0-9_]{0,127}", name) for pair in found for name in pair)
