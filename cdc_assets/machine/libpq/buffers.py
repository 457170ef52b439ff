"""Arrow's strings as numpy sees them, without copying their bytes."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cdc_assets.model.arrays import as_mask, offsets_and_bytes

Mask = NDArray[np.bool_]
Decoded = tuple[pa.Array, Mask]
"""The values, and which of them are NULL only because their type cannot hold them."""


def rebuilt(offsets: NDArray[np.int32], data: NDArray[np.uint8], valid: Mask) -> pa.Array:
    """The inverse of `offsets_and_bytes`, as binary."""
    buffers = [np.packbits(valid, bitorder="little"), offsets, data]
    return pa.Array.from_buffers(pa.binary(), len(valid), [pa.py_buffer(b) for b in buffers])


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
