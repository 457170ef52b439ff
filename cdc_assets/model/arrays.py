"""Between Arrow and numpy, for the connectors' decoders and encoders."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


def offsets_and_bytes(text: pa.Array) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """Value `i` is `bytes[offsets[i] : offsets[i + 1]]`. The offsets start at 0."""
    if len(text) == 0:
        return np.zeros(1, np.int32), np.zeros(0, np.uint8)
    _, offset_buffer, data = text.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(text) + 1, 4 * text.offset)
    first = offsets[0]
    held = np.frombuffer(data or b"", np.uint8)[first : offsets[-1]]
    return offsets - first if first else offsets, held


def as_mask(condition: pa.BooleanArray) -> Mask:
    """NULL counts as false."""
    mask: Mask = pc.fill_null(condition, False).to_numpy(zero_copy_only=False)
    return mask


def id_lists(masks: dict[int, Mask]) -> pa.ListArray:
    """The column `_left_out`, from the rows that leave out each column."""
    matrix = np.column_stack(list(masks.values()))
    ids = np.array(list(masks), np.int32)[np.nonzero(matrix)[1]]
    counts = matrix.sum(axis=1)
    offsets = np.concatenate(([0], np.cumsum(counts))).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, ids, mask=pa.array(counts == 0))
