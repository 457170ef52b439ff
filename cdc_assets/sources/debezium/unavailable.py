"""Finds the placeholder that Debezium puts for an unchanged value which the log did not give."""

import base64
import hashlib
import uuid

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdc_assets.model.arrays import Mask, as_mask
from cdc_assets.model.debezium.fields import DECIMAL, INTEGERS, Field
from cdc_assets.model.debezium.wire import as_json
from cdc_assets.model.schema import Json


def unavailable(values: pa.Array, field: Field, placeholder: str) -> Mask | None:
    """None for a type that has no placeholder. The values are as `wire` gives them."""
    as_bytes = placeholder.encode()
    if pa.types.is_string(values.type) or pa.types.is_binary(values.type):
        if field.logical == DECIMAL:
            return None
        # With no schema, a binary column looks like text.
        encoded = base64.b64encode(as_bytes)
        if field.type == "bytes":
            forms = [encoded if pa.types.is_string(values.type) else as_bytes]
        else:
            forms = [as_bytes, encoded, as_json({placeholder: placeholder}).encode()]
        sizes = pc.binary_length(values)
        if not pc.any(pc.is_in(sizes, pa.array(map(len, forms), sizes.type))).as_py():
            return None
        return as_mask(pc.is_in(values.cast(pa.binary()), pa.array(forms, pa.binary())))
    if field.type != "array":
        return None
    lists: list[Json] = [list(as_bytes)]
    if field.members[0].type not in INTEGERS:
        named = uuid.UUID(bytes=hashlib.md5(as_bytes, usedforsecurity=False).digest(), version=3)
        lists = [[placeholder], [str(named)], [as_bytes], [base64.b64encode(as_bytes).decode()]]
    found = np.zeros(len(values), bool)
    rows = np.flatnonzero(as_mask(pc.equal(pc.list_value_length(values), len(lists[0]))))
    found[rows] = [value in lists for value in values.take(rows).to_pylist()]
    return found
