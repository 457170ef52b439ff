"""Splits row images into columns: all rows advance past one column at a time."""

import numpy as np
import pyarrow as pa

from cdc_assets.sources.postgres.messages import (
    BODY,
    DELETE,
    INSERT,
    Mask,
    Messages,
    Numbers,
    expect,
)

_TEXT, _UNCHANGED, _NULL = b"tun"
_NEW, _OLD_KEY, _WHOLE_OLD = b"NKO"


class RowMessages:
    """Row messages of one relation. Once made, each is known to be filled exactly by its images."""

    def __init__(self, messages: Messages, indexes: Numbers, width: int) -> None:
        starts = messages.starts[indexes]
        ends, places = starts + messages.sizes[indexes], starts + BODY + 4
        self.kinds = messages.kinds[indexes]
        tags = messages.bytes[places]
        self.has_whole_before: Mask = tags == _WHOLE_OLD
        self.has_before: Mask = self.has_whole_before | (tags == _OLD_KEY)
        self.has_new: Mask = self.kinds != DELETE
        expect(
            np.where(self.has_before, self.kinds != INSERT, self.has_new).all(),
            "a row has the wrong images for its operation",
        )
        self.before = Images(messages, places, ends, self.has_before, width)
        places = self.before.ends
        expect((messages.bytes[places[self.has_new]] == _NEW).all(), "a row lacks its new image")
        self.new = Images(messages, places, ends, self.has_new, width)
        expect((self.new.ends == ends).all(), "a row's values do not add up to its size")


class Images:
    """One row image for each of the rows that `present` picks; the other rows read as NULL."""

    def __init__(
        self, messages: Messages, places: Numbers, limits: Numbers, present: Mask, width: int
    ) -> None:
        """`places` are where the images begin, at their tag, and `limits` where messages end."""
        self._buffer = pa.py_buffer(messages.data)
        self._present = present
        self._bounds = []
        self._kinds = []
        at, limits = places[present] + 3, limits[present]
        # A column takes at least a byte, so what is allocated below is in step with what came.
        expect(
            (at + width <= limits).all() and (messages.numbers(at - 2, "u2") == width).all(),
            "a row has the wrong number of columns",
        )
        # A row that runs over its limit stays over it, and within the padding of the buffer.
        beyond = limits.max(initial=0) + 1
        for _ in range(width):
            kinds = messages.bytes[at]
            is_text = kinds == _TEXT
            # Starts and ends in turn make Arrow offsets, with a value in every other slot.
            bounds = np.empty((len(at), 2), np.int32)
            bounds[:, 0] = start = at + 1 + 4 * is_text
            at = start + messages.numbers(at + 1, "u4") * is_text
            bounds[:, 1] = np.minimum(at, beyond, out=at)
            self._bounds.append(bounds.reshape(-1))
            self._kinds.append(kinds)
        tags = np.array(self._kinds, np.uint8)
        is_known = (tags == _TEXT) | (tags == _NULL) | (tags == _UNCHANGED)
        expect(is_known.all(), "a value is of an unknown kind")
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
