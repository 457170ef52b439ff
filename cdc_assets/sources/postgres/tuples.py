"""Splits row images into columns: all rows advance past one column at a time."""

import numpy as np
import pyarrow as pa

from cdc_assets.sources.postgres.messages import Mask, Messages, Numbers

_TEXT, _UNCHANGED = b"tu"


class Images:
    """One row image for each of the rows that `present` picks; the other rows read as NULL."""

    def __init__(self, messages: Messages, places: Numbers, present: Mask, width: int) -> None:
        """`places` are where the images begin, at their count of columns."""
        self._buffer = pa.py_buffer(messages.data)
        self._present = present
        self._bounds = []
        self._kinds = []
        at = places[present] + 2
        for _ in range(width):
            kinds = messages.bytes[at]
            is_text = kinds == _TEXT
            # Starts and ends in turn make Arrow offsets, with a value in every other slot.
            bounds = np.empty((len(at), 2), np.int32)
            bounds[:, 0] = start = at + 1 + 4 * is_text
            bounds[:, 1] = at = start + messages.numbers(at + 1, "u4") * is_text
            self._bounds.append(bounds.reshape(-1))
            self._kinds.append(kinds)
        self.ends = places.copy()
        self.ends[present] = at
        self._slots = 2 * (np.cumsum(present, dtype=np.int32) - 1)

    def text(self, column: int) -> pa.StringArray:
        bounds = self._bounds[column]
        if not len(bounds):
            return pa.nulls(len(self._present), pa.string())
        buffers = [None, pa.py_buffer(bounds), self._buffer]
        slots = pa.Array.from_buffers(pa.string(), len(bounds) - 1, buffers)
        is_null = ~self._spread(self._kinds[column] == _TEXT)
        return slots.take(pa.array(self._slots, mask=is_null if is_null.any() else None))

    def unchanged(self, column: int) -> Mask:
        """The rows in which the server left out a TOASTed value."""
        return self._spread(self._kinds[column] == _UNCHANGED)

    def _spread(self, mask: Mask) -> Mask:
        if len(mask) == len(self._present):
            return mask
        spread = np.zeros(len(self._present), np.bool_)
        spread[self._present] = mask
        return spread
