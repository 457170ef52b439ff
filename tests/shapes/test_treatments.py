"""Masks and casts, on columns in memory."""

import hashlib
import hmac
import random
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from cdc_assets.changes.direct.casts import _number, cast
from cdc_assets.changes.direct.texts import texts
from cdc_assets.changes.direct.treatments import treated
from cdc_assets.model.columnar import arrow_type
from cdc_assets.model.schema import Column

NOON = datetime(2024, 2, 29, 12, 0, 0, 5)


def array(values, kind):
    return pa.array(values, arrow_type(kind))


@pytest.mark.parametrize(
    ("kind", "value", "text"),
    [
        ("string", "é\0", "é\0"),
        ("bigint", -7, "-7"),
        ("boolean", True, "true"),
        ("decimal(20,12)", Decimal("1E-12"), "0.000000000001"),
        ("double", -0.0, "-0"),
        ("double", 1e22, "1e+22"),
        ("float", 0.1, "0.1"),
        ("binary", b"\0\xff", "00ff"),
        ("date", date(2024, 2, 29), "2024-02-29"),
        ("date", 2_000_000_000, "5477784-01-06"),
        ("timestamp", 9 * 10**18, "287168-08-24 16:00:00.000000Z"),
        ("timestamp_ntz", NOON, "2024-02-29 12:00:00.000005"),
        ("timestamp", NOON.replace(tzinfo=UTC), "2024-02-29 12:00:00.000005Z"),
        ("array<int>", [1, None], "[1, null]"),
    ],
)
def test_text_that_stored_hashes_rest_on(kind, value, text):
    assert texts(array([value, None], kind)).to_pylist() == [text, None]


@pytest.mark.parametrize(
    ("old", "new", "fitting", "others"),
    [
        ("string", "decimal(5,2)", {"1.5": Decimal("1.5"), "-1e2": -100}, ["1.555", "1000", "NaN"]),
        ("string", "smallint", {"32767": 32767, "+4.0": 4}, ["32768", "1.5", "", " 1", "1_0", "٣"]),
        (
            "string",
            "double",
            {"0.1": 0.1, "-Infinity": -1e999},
            ["0.12345678901234567891", "1e999"],
        ),
        ("bigint", "float", {2**24: 2.0**24}, [2**24 + 1]),
        ("bigint", "int", {-(2**31): -(2**31)}, [2**31]),
        ("smallint", "boolean", {0: False, 1: True}, [2]),
        ("boolean", "int", {True: 1}, []),
        ("double", "bigint", {3.0: 3}, [0.5]),
        ("string", "date", {"2024-02-29": date(2024, 2, 29)}, ["2023-02-29", "2024-02-29 01:00"]),
        ("string", "timestamp_ntz", {"2024-02-29T13:00:00.000005+01": NOON}, ["noon"]),
        ("date", "timestamp_ntz", {date(2024, 2, 29): datetime(2024, 2, 29)}, []),
        ("int", "string", {5: "5"}, []),
    ],
)
def test_cast_keeps_a_value_exactly_or_rescues_it(old, new, fitting, others):
    values, rescued = cast(array([*fitting, *others, None], old), None, old, new)
    assert values.type == arrow_type(new)
    assert values.to_pylist() == [*fitting.values(), *[None] * len(others), None]
    assert rescued.to_pylist() == [*[None] * len(fitting), *map(str, others), None]


def test_cast_of_bytes_and_of_rescued_values():
    values, rescued = cast(array([b"a", b"\xff"], "binary"), None, "binary", "string")
    assert (values.to_pylist(), rescued.to_pylist()) == (["a", None], [None, "ff"])
    given = array([None], "date"), pa.array(["infinity"])
    assert cast(*given, "date", "string")[0].to_pylist() == ["infinity"]
    assert cast(*given, "date", "timestamp")[1].to_pylist() == ["infinity"]


@pytest.mark.parametrize("kind", ["smallint", "bigint", "float", "double", "decimal(6,2)"])
def test_quick_cast_of_plain_numbers_agrees_with_the_careful_one(kind):
    dice = random.Random(1)

    def digits(most):
        return "".join(dice.choices("0123456789", k=dice.randint(1, most)))

    given = [
        dice.choice(["", "-"]) + digits(dice.choice([4, 20])) + dice.choice(["", "." + digits(6)])
        for _ in range(3000)
    ]
    careful = array([_number(kind, text) for text in given], kind)
    assert 100 < careful.null_count < 2900
    assert cast(pa.array(given), None, "string", kind)[0].equals(careful)


def test_masks_leave_null_and_hide_rescued_values_too():
    old = Column(1, "born", "date", "date", rescuable=True)
    rows = pa.table({"c1": [date(2000, 1, 2), None, None], "r1": [None, "infinity", None]})

    def masked(mask):
        new = Column(1, "born", "date" if mask == "nullify" else "string", "date", treatment=mask)
        [cell] = treated(rows, old, new, b"key").values()
        return cell.to_pylist()

    hashes = [
        hmac.new(b"key", b, hashlib.sha256).hexdigest() for b in (b"2000-01-02", b"\xffinfinity")
    ]
    assert masked("hash") == [*hashes, None]
    assert masked("redact") == ["[redacted]", "[redacted]", None]
    assert masked("nullify") == [None, None, None]
