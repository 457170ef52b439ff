"""Decodes the text of arrays, as `array_out` prints it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cdc_assets.machine.libpq.buffers import Decoded, Mask, not_null, rebuilt, require, without
from cdc_assets.machine.libpq.scalars import decode_scalars
from cdc_assets.model.arrays import as_mask, offsets_and_bytes

# UTF-8 never uses these bytes, so they can stand in for characters that have two meanings.
_BACKSLASH, _QUOTE, _SEPARATOR = b"\xfd", b"\xfe", b"\xff"


def decode_arrays(text: pa.StringArray, kind: pa.ListType) -> Decoded:
    """A list has one dimension and starts at 1. Other arrays are unfit, as is one unfit element."""
    valid = not_null(text)
    # An element that starts with a brace is quoted, so two braces mean two dimensions.
    unfit = as_mask(pc.starts_with(text, "{{")) | _has_bounds(text)
    braced = (unfit | as_mask(pc.starts_with(text, "{"))) & as_mask(pc.ends_with(text, "}"))
    require((braced == valid).all())

    # Splitting "" would give one empty element, and splitting NULL gives none.
    flat = without(text, unfit | as_mask(pc.equal(text, "{}")))
    offsets, elements = _split(pc.binary_slice(flat.view(pa.binary()), 1, -1))
    values, unfit_elements = decode_scalars(elements.view(pa.string()), kind.value_type)
    lists = pa.ListArray.from_arrays(offsets, values, kind, mask=pa.array(unfit | ~valid))
    if unfit_elements.any():
        unfit[np.searchsorted(offsets, np.flatnonzero(unfit_elements), side="right") - 1] = True
        # Parquet refuses a NULL list that still spans elements, so they are left behind.
        lists = lists.take(pa.array(np.arange(len(text)), mask=unfit))
    return lists, unfit


def _has_bounds(text: pa.StringArray) -> Mask:
    bounded = as_mask(pc.starts_with(text, "["))
    if bounded.any():
        bounds = pc.match_substring_regex(text.filter(bounded), r"^(\[-?\d+:-?\d+\])+=\{")
        require(pc.all(bounds).as_py())
    return bounded


def _split(bodies: pa.BinaryArray) -> tuple[pa.Int32Array, pa.BinaryArray]:
    """Where each array's elements start, and the elements without their quoting."""
    _, data = offsets_and_bytes(bodies)
    quoted, escaped = (data == ord('"')).any(), (data == ord("\\")).any()
    if escaped:
        # In this order, so that the quote in \\" still ends its element.
        bodies = pc.replace_substring(bodies, b"\\\\", _BACKSLASH)
        bodies = pc.replace_substring(bodies, b'\\"', _QUOTE)
    if quoted:
        lists = pc.split_pattern(_mark_separators(bodies), _SEPARATOR)
    else:
        require(not _is_brace(data).any())
        lists = pc.split_pattern(bodies, b",")

    # The string NULL still has its quotes here.
    elements = without(lists.values, as_mask(pc.equal(lists.values, b"NULL")))
    require(np.diff(offsets_and_bytes(elements)[0]).all())
    if quoted:
        elements = _unquote(elements)
    if escaped:
        offsets, data = offsets_and_bytes(elements)
        require(not (data == ord("\\")).any())
        data = data.copy()
        data[data == ord(_BACKSLASH)] = ord("\\")
        data[data == ord(_QUOTE)] = ord('"')
        elements = rebuilt(offsets, data, not_null(elements))
    return lists.offsets, elements


def _mark_separators(bodies: pa.BinaryArray) -> pa.BinaryArray:
    """A comma separates elements if an even number of quotes come before it."""
    offsets, data = offsets_and_bytes(bodies)
    inside = np.logical_xor.accumulate(data == ord('"'))
    require(not inside[offsets[offsets > 0] - 1].any())
    require(not (_is_brace(data) & ~inside).any())
    data = data.copy()
    data[(data == ord(",")) & ~inside] = ord(_SEPARATOR)
    return rebuilt(offsets, data, not_null(bodies))


def _is_brace(data: NDArray[np.uint8]) -> Mask:
    mask: Mask = (data == ord("{")) | (data == ord("}"))
    return mask


def _unquote(elements: pa.BinaryArray) -> pa.BinaryArray:
    offsets, data = offsets_and_bytes(elements)
    quotes = data == ord('"')
    quoted = quotes[offsets[:-1]]
    require((quoted == quotes[offsets[1:] - 1]).all())
    require(np.count_nonzero(quotes) == 2 * np.count_nonzero(quoted))
    offsets = offsets.copy()
    offsets[1:] -= 2 * np.cumsum(quoted, dtype=np.int32)
    return rebuilt(offsets, data[~quotes], not_null(elements))
