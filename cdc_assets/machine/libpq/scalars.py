"""Decodes the text of values that are not arrays."""

import binascii

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdc_assets.machine.libpq.buffers import Decoded, not_null, rebuilt, require, without
from cdc_assets.machine.libpq.moments import decode_moments
from cdc_assets.model.arrays import as_mask, offsets_and_bytes

_DIGITS_IN_128_BITS = 38


def decode_scalars(text: pa.StringArray, kind: pa.DataType) -> Decoded:
    if pa.types.is_temporal(kind):
        return decode_moments(text, kind)
    if pa.types.is_decimal(kind):
        return _decimals(text, kind)
    if pa.types.is_boolean(kind):
        values = _booleans(text)
    elif pa.types.is_binary(kind):
        values = _bytes(text)
    elif pa.types.is_integer(kind):
        values = _integers(text, kind)
    elif pa.types.is_floating(kind):
        values = _floats(text, kind)
    else:
        values = text.cast(kind)
    return values, np.zeros(len(text), np.bool_)


def _integers(text: pa.StringArray, kind: pa.DataType) -> pa.Array:
    # Arrow also takes hexadecimal, and would read 0xFFFF as -1.
    _, data = offsets_and_bytes(text)
    if data.max(initial=0) >= ord("X"):
        require(not pc.match_substring_regex(text, "[xX]").true_count)
    return text.cast(kind)


def _floats(text: pa.StringArray, kind: pa.DataType) -> pa.Array:
    # Arrow parses a float at its own width, so a `real` is rounded once.
    values = text.cast(kind)
    # It turns a number that is too large into infinity.
    infinite = pc.is_inf(values)
    if infinite.true_count:
        require(pc.all(pc.ends_with(text.filter(infinite), "Infinity")).as_py())
    return values


def _booleans(text: pa.StringArray) -> pa.BooleanArray:
    offsets, data = offsets_and_bytes(text)
    valid = not_null(text)
    require(((np.diff(offsets) == 1) | ~valid).all())
    if not valid.any():
        return pa.nulls(len(text), pa.bool_())
    letters = data.take(offsets[:-1], mode="clip")
    true = letters == ord("t")
    require((true | (letters == ord("f")) | ~valid).all())
    bits = [pa.py_buffer(np.packbits(mask, bitorder="little")) for mask in (valid, true)]
    return pa.Array.from_buffers(pa.bool_(), len(text), bits)


def _decimals(text: pa.StringArray, kind: pa.Decimal128Type) -> Decoded:
    nan = as_mask(pc.equal(text, "NaN"))
    numbers = without(text, nan)
    # Arrow checks the precision only after parsing and scaling, which wrap around at 128 bits.
    # A short number with no exponent cannot get that far.
    offsets, data = offsets_and_bytes(text)
    has_exponent = ((data == ord("e")) | (data == ord("E"))).any()
    doubtful = (np.diff(offsets) + kind.scale > _DIGITS_IN_128_BITS) | has_exponent
    if doubtful.any():
        whole = kind.precision - kind.scale
        fitting = rf"^-?0?\d{{0,{whole}}}(\.\d{{0,{kind.scale}}})?$"
        fits = pc.match_substring_regex(numbers.filter(doubtful), fitting)
        require(pc.all(fits, min_count=0).as_py())
    return numbers.cast(kind), nan


def _bytes(text: pa.StringArray) -> pa.BinaryArray:
    require(pc.all(pc.starts_with(text, "\\x"), min_count=0).as_py())
    offsets, digits = offsets_and_bytes(pc.binary_replace_slice(text, 0, 2, ""))
    require(not (offsets & 1).any())
    data = np.frombuffer(binascii.unhexlify(digits.data), np.uint8)
    return rebuilt(offsets // 2, data, not_null(text))
