"""Each value as text. Hashes are made of it, so it may never change between releases."""

import json
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdc_assets.model.columnar import plain_value


def texts(values: pa.Array) -> pa.Array:
    """No two values of one type have the same."""
    kind = values.type
    if pa.types.is_list(kind):
        items = (json.dumps(plain_value(item)) if item.is_valid else None for item in values)
        return pa.array(items, pa.string())
    if pa.types.is_binary(kind):
        return per_value(values, bytes.hex, pa.string())
    if pa.types.is_timestamp(kind) and kind.tz:
        return pc.binary_join_element_wise(texts(values.cast(pa.timestamp("us"))), "Z", "")
    found = values.cast(pa.string())
    if pa.types.is_decimal(kind) and pc.any(pc.match_substring(found, "E")).as_py():
        return per_value(found, lambda text: format(Decimal(text), "f"), pa.string())
    if pa.types.is_temporal(kind) and pc.any(is_far := pc.starts_with(found, "<")).as_py():
        # Arrow's calendar ends in the year 32767.
        far = pa.array(np.datetime_as_string(values.to_numpy(zero_copy_only=False)), pa.string())
        return pc.if_else(is_far, pc.replace_substring(far, "T", " "), found)
    return found


def per_value(values: pa.Array, function: Callable[[Any], Any], kind: pa.DataType) -> pa.Array:
    """For what Arrow cannot do: once for each distinct text or bytes. NULL stays NULL."""
    encoded = values.dictionary_encode()
    return pa.array(map(function, encoded.dictionary.to_pylist()), kind).take(encoded.indices)
