"""Arrow's strings as numpy sees them, without copying their bytes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Decoded = tuple[pa.Array, Mask]
"""The values, and which of them are NULL only because their type cannot hold them."""


def offsets_and_bytes(text: pa.Array) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """Value `i` is `bytes[offsets[i] : offsets[i + 1]]`. The offsets start at 0."""
    if len(text) == 0:
        return np.zeros(1, np.int32), np.zeros(0, np.uint8)
    _, offset_buffer, data = text.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(text) + 1, 4 * text.offset)
    first = offsets[0]
    held = np.frombuffer(data or b"", np.uint8)[first : offsets[-1]]
    return offsets - first if first else offsets, held


def rebuilt(offsets: NDArray[np.int32], data: NDArray[np.uint8], valid: Mask) -> pa.Array:
    """The inverse of `offsets_and_bytes`, as binary."""
    buffers = [np.packbits(valid, bitorder="little"), offsets, data]
    return pa.Array.from_buffers(pa.binary(), len(valid), [pa.py_buffer(b) for b in buffers])


def as_mask(condition: pa.BooleanArray) -> Mask:
    """NULL counts as false."""
    mask: Mask = pc.fill_null(condition, False).to_numpy(zero_copy_only=False)
    return mask


def not_null(values: pa.Array) -> Mask:
    return as_mask(values.is_valid()) if values.null_count else np.ones(len(values), np.bool_)


def without(text: pa.Array, unwanted: Mask) -> pa.Array:
    """`text` with those values NULL. Their bytes stay behind, where Arrow's kernels skip them."""
    if not unwanted.any():
        return text
    return rebuilt(*offsets_and_bytes(text), not_null(text) & ~unwanted).view(text.type)


def require(condition: object) -> None:
    """Like Arrow's casts, decoders raise ValueError for text that is not of their type."""
    if not condition:
        raise ValueError("malformed text")
