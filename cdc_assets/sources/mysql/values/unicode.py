"""Makes UTF-8 of Unicode's other encodings, and of what the server lets pass for UTF-8."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cdc_assets.sources.mysql.values.spans import Bytes, binary_of, offsets_of, require

UNITS = {"ucs2": ">u2", "utf16": ">u2", "utf16le": "<u2", "utf32": ">u4"}


def valid_text(utf8: pa.Array) -> pa.Array:
    """Binary as strings, with U+FFFD for what is not UTF-8: three for a surrogate.

    The server stores surrogates and SELECT returns them, but no Arrow string may hold one.
    """
    with suppress(pa.ArrowInvalid):
        return utf8.cast(pa.string())
    if len(utf8) > 1:
        halves = utf8[: len(utf8) // 2], utf8[len(utf8) // 2 :]
        return pa.concat_arrays([valid_text(half) for half in halves])
    return pa.array([utf8[0].as_py().decode(errors="replace")], pa.string())


def from_units(offsets: NDArray[np.int32], data: Bytes, charset: str) -> pa.Array:
    unit = np.dtype(UNITS[charset])
    require(not (offsets % unit.itemsize).any())
    bounds, points = offsets // unit.itemsize, data.view(unit).astype(np.uint32)
    if charset.startswith("utf16"):
        high, low = points >> 10 == 0x36, points >> 10 == 0x37
        # The server holds these to whole pairs.
        require(np.array_equal(np.append(False, high), np.append(low, False)))
        require(not np.append(low, False)[bounds].any())
        points[high] = 0x10000 + ((points[high] & 0x3FF) << 10 | points[low] & 0x3FF)
        return from_code_points(offsets_of(~low)[bounds], points[~low])
    return from_code_points(bounds, points)


def from_code_points(bounds: NDArray[Any], points: NDArray[np.uint32]) -> pa.Array:
    """Value `i` is `points[bounds[i] : bounds[i + 1]]`."""
    sizes = np.uint8(1) + (points > 0x7F) + (points > 0x7FF) + (points > 0xFFFF)
    text = points.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")
    return valid_text(binary_of(offsets_of(sizes)[bounds], text.encode(errors="surrogatepass")))
