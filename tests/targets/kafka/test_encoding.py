"""Our column-wise encoders, against the libraries that do the same a value at a time."""

import base64
import io
import json
import random
import struct
from decimal import Decimal

import fastavro
import pyarrow as pa
import pytest

from cdc_assets.targets.kafka import octets, spellings
from cdc_assets.targets.kafka.avro_format import avro_data, avro_schema
from cdc_assets.targets.kafka.forms import schema_of
from cdc_assets.targets.kafka.json_format import json_texts
from cdc_assets.targets.kafka.names import topic_for

RANDOM = random.Random(1)
EDGES = [sign * 2**bits + step for bits in range(63) for sign in (1, -1) for step in (-1, 0)]
CASES = {
    "int64": (pa.int64(), [*EDGES, 2**63 - 1, -(2**63)]),
    "boolean": (pa.bool_(), [True, False]),
    "double": (pa.float64(), [-0.0, 1.0, 1e22, 5e-324, 0.1, float("nan"), float("-inf")]),
    "string": (pa.string(), ["", "é🦆", '\\"', "\\n\n", "".join(map(chr, range(128))), "x" * 300]),
    "bytes": (pa.binary(), [RANDOM.randbytes(size) for size in range(70)]),
}


def rows_of(kind):
    """A slice, with NULL at each level."""
    arrow, values = CASES[kind]
    rows = [{"v": value, "list": [value, None][: n % 3]} for n, value in enumerate(values)]
    rows += [{"v": None, "list": None}, None]
    return pa.array([rows[0], *rows], pa.struct({"v": arrow, "list": pa.list_(arrow)}))[1:], rows


@pytest.mark.parametrize("kind", CASES)
def test_json_is_what_a_library_writes(kind):
    values, rows = rows_of(kind)
    plain = json.dumps(rows, default=lambda value: base64.b64encode(value).decode())
    ours = [json.loads(text, parse_constant=pytest.fail) for text in json_texts(values).to_pylist()]
    assert repr(ours) == repr(json.loads(plain, parse_constant=str))


@pytest.mark.parametrize("kind", CASES)
def test_avro_is_what_a_library_writes(kind):
    values, rows = rows_of(kind)
    fields = [schema_of(kind, field="v"), schema_of("array", items=schema_of(kind), field="list")]
    schema = schema_of("struct", "a.Row", fields=fields)
    for row, ours in zip(rows, avro_data(values, schema).to_pylist(), strict=True):
        fastavro.schemaless_writer(theirs := io.BytesIO(), avro_schema(schema, set()), row)
        assert ours == theirs.getvalue()


def test_a_float_keeps_its_bits():
    values = pa.array([struct.unpack("f", RANDOM.randbytes(4))[0] for _ in range(999)], "float32")
    back = [float(json.loads(text)) for text in json_texts(values).to_pylist()]
    assert repr(pa.array(back, "float32").to_pylist()) == repr(values.to_pylist())


def test_a_decimal_takes_the_fewest_bytes():
    numbers = [*EDGES, 10**38 - 1, 1 - 10**38]
    ours = octets.unscaled(pa.array([None, *map(Decimal, numbers)], pa.decimal128(38, 0))[1:])
    for number, found in zip(numbers, ours.to_pylist(), strict=True):
        assert int.from_bytes(found, signed=True) == number
        assert len(found) == 1 or int.from_bytes(found[1:], signed=True) != number
        assert found == octets.signed_bytes(number)


def test_far_years_are_written_as_java_reads_them():
    assert spellings.far_moment(253402300800 * 10**6, 0) == "+10000-01-01T00:00:00Z"
    assert spellings.far_moment(-62198755200 * 10**6 + 1, 6) == "-0001-01-01T00:00:00.000001Z"


def test_tables_whose_names_kafka_cannot_tell_apart_get_topics_of_their_own():
    taken = []
    for number, name in enumerate(["a b", "a_b", "a.b", "x" * 300, "x" * 301]):
        taken.append(topic_for("p", "s", name, str(number), taken))
    assert taken[0] == "p.s.a_b"
    assert len({topic.replace(".", "_") for topic in taken}) == 5
    assert max(map(len, taken)) == 249
