"""Finds the rows in row events, and then the values in those, a column at a time.

Every row is taken to have two images, before and after. One that its event lacks has no columns,
and so takes no bytes. Malformed events raise ValueError.
"""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from cdc_assets.model.errors import InDoubtError
from cdc_assets.sources.mysql.layout import Slot
from cdc_assets.sources.mysql.table_map import Type
from cdc_assets.sources.mysql.values.spans import (
    MOST_BYTES,
    PADDING,
    Mask,
    Numbers,
    Spans,
    offsets_of,
    require,
    words,
)

# With fewer events than this left to walk, numpy's cost for each call outweighs its speed.
_FEW_EVENTS = 128
_MOST_PLANS = 4096
_PARTIAL_JSON = 1

_Plan = tuple[tuple[tuple[int, int], ...], int]
"""For each value with a length, the bytes before it and its prefix; and the bytes after them."""


class RowKind(IntEnum):
    WRITE = 0
    UPDATE = 1
    DELETE = 2
    PARTIAL_UPDATE = 3


@dataclass(frozen=True)
class Values:
    """One column of one image of each row. `spans` means something only where `stored`."""

    given: Mask
    stored: Mask
    """Given, and not NULL."""
    spans: Spans


class _Side:
    """The before-images or the after-images. Events with the same columns share a *shape*."""

    def __init__(self, data: bytes, slots: Sequence[Slot], bitmaps: Spans) -> None:
        self._data, self._slots = data, slots
        self._bytes, self._words = words(data, "u1"), words(data, "<u4")
        distinct = bitmaps.binary().dictionary_encode()
        self.shapes: Numbers = distinct.indices.to_numpy().astype(np.int64)
        size = (len(slots) + 7) // 8
        padded = b"".join(bitmap.ljust(size, b"\0") for bitmap in distinct.dictionary.to_pylist())
        matrix = np.frombuffer(padded, np.uint8).reshape(-1, size)
        # These two are by column, then shape. A NULL bitmap has bits only for the given columns.
        self._given = np.unpackbits(matrix, 1, len(slots), "little").T.astype(np.bool_)
        self._bits: Numbers = np.cumsum(self._given, axis=0) - self._given
        self.null_bytes: Numbers = (self._given.sum(axis=0) + 7) // 8
        self.whole: Mask = np.logical_and.reduce(self._given)
        self._null_sizes: list[int] = self.null_bytes.tolist()
        self._used = set(np.flatnonzero(self._given.any(axis=1)).tolist())
        self._plans: dict[tuple[int, bytes], _Plan] = {}

    def gives(self, place: int, events: Numbers) -> Mask:
        given: Mask = self._given[place][self.shapes[events]]
        return given

    def columns(self, starts: Numbers, events: Numbers) -> Iterator[Values]:
        """Of images that are known to lie within their events."""
        nowhere = np.zeros(len(starts), np.bool_)
        for given, stored, at, lengths in self._steps(starts, events):
            yield Values(nowhere | given, nowhere | stored, Spans(self._data, at, lengths))

    def ends(self, starts: Numbers, events: Numbers) -> Numbers:
        for _, _, at, lengths in self._steps(starts, events):  # noqa: B007
            pass
        return at + lengths

    def end(self, at: int, shape: int) -> int:
        """As `ends`, for one image."""
        data, start = self._data, at + self._null_sizes[shape]
        key = shape, data[at:start]
        steps, tail = self._plans.get(key) or self._plan(*key)
        at = start
        for gap, prefix in steps:
            at += gap
            if prefix == 1:
                at += 1 + data[at]
            else:
                at += prefix + int.from_bytes(data[at : at + prefix], "little")
        return at + tail

    def _steps(
        self, starts: Numbers, events: Numbers
    ) -> Iterator[tuple[Mask, Mask, Numbers, Numbers]]:
        shapes = self.shapes[events] if len(self.null_bytes) > 1 else 0
        at = starts + self.null_bytes[shapes]
        nowhere, nothing = np.zeros(len(starts), np.bool_), np.zeros(len(starts), np.int64)
        last = len(self._words) - 1
        for place, slot in enumerate(self._slots):
            if place not in self._used:
                yield nowhere, nowhere, at, nothing
                continue
            given, bit = self._given[place][shapes], self._bits[place][shapes]
            nulls = self._bytes.take(starts + (bit >> 3), mode="clip")
            stored = (nulls >> np.uint8(bit & 7) & 1 == 0) & given
            if slot.prefix:
                lengths = self._words[np.minimum(at, last)] & (1 << 8 * slot.prefix) - 1
                lengths = (lengths * stored).astype(np.int64)
                at = at + stored * slot.prefix
            else:
                lengths = stored * slot.size
            yield given, stored, at, lengths
            at = at + lengths

    def _plan(self, shape: int, null_bitmap: bytes) -> _Plan:
        nulls, steps, gap = int.from_bytes(null_bitmap, "little"), [], 0
        for bit, place in enumerate(self._given[:, shape].nonzero()[0].tolist()):
            if not nulls >> bit & 1:
                slot = self._slots[place]
                gap += slot.size
                if slot.prefix:
                    steps.append((gap, slot.prefix))
                    gap = 0
        if len(self._plans) >= _MOST_PLANS:
            self._plans.clear()
        plan = self._plans[shape, null_bitmap] = tuple(steps), gap
        return plan


class Images:
    """The rows of some events of one table, in the log's order."""

    def __init__(self, events: Sequence[tuple[RowKind, bytes]], slots: Sequence[Slot]) -> None:
        kinds, bodies = zip(*events, strict=True)
        bounds = offsets_of(np.fromiter(map(len, bodies), np.int64, len(bodies)))
        if bounds[-1] > MOST_BYTES - PADDING:
            raise InDoubtError("event_too_large", "The log has a row event of over 2 GB.")
        self._data = b"".join((*bodies, bytes(PADDING)))
        self._bytes = words(self._data, "u1")
        self._kinds = np.frombuffer(bytes(kinds), np.uint8)
        self._ends = bounds[1:]
        self._json = [place for place, slot in enumerate(slots) if slot.logged.type == Type.JSON]
        self._partial_bytes = (len(self._json) + 7) // 8

        starts, middles = self._walk(self._read_heads(bounds[:-1], slots))
        self.event: Numbers = np.searchsorted(self._ends, starts, side="right")
        self.kinds = self._kinds[self.event]
        self._starts, self._middles = starts, middles

    def before(self) -> Iterator[Values]:
        return self._before.columns(self._starts, self.event)

    def after(self) -> Iterator[Values]:
        return self._after.columns(self._past_options(self._middles, self.event), self.event)

    def lacks_new(self) -> Mask:
        """The rows whose after-image does not have every column."""
        lacking: Mask = ~self._after.whole[self._after.shapes[self.event]]
        return lacking

    def gives_new(self, place: int) -> Mask:
        return self._after.gives(place, self.event)

    def partial(self, place: int) -> Mask:
        """The rows whose after-image has changes to this JSON column, in place of its value."""
        # There is a bit for each JSON column of the table, whether the image has it or not.
        byte, bit = divmod(self._json.index(place), 8)
        has_bits = (self.kinds == RowKind.PARTIAL_UPDATE) & (self._bytes[self._middles] != 0)
        partial: Mask = has_bits & (self._bytes[self._middles + 1 + byte] >> bit & 1 == 1)
        return partial

    def _read_heads(self, starts: Numbers, slots: Sequence[Slot]) -> Numbers:
        """Notes the events' shapes, and gives the places of their first rows."""
        width, size = len(slots), (len(slots) + 7) // 8
        count = bytes([width]) if width < 251 else b"\xfc" + width.to_bytes(2, "little")
        before_sizes = size * (self._kinds != RowKind.WRITE)
        after_sizes = size * (self._kinds != RowKind.DELETE)
        at = starts + len(count)
        rows: Numbers = at + before_sizes + after_sizes
        require((rows <= self._ends).all())
        for nth, byte in enumerate(count):
            require((self._bytes[starts + nth] == byte).all())
        self._before = _Side(self._data, slots, Spans(self._data, at, before_sizes))
        self._after = _Side(self._data, slots, Spans(self._data, at + before_sizes, after_sizes))

        least = sum(side.null_bytes[side.shapes] for side in (self._before, self._after))
        if not np.all(least):
            raise InDoubtError(
                "empty_row_image",
                "The log has rows with no columns, which cannot be counted.",
                "The table is copied again. To avoid that, keep binlog_row_image at FULL.",
            )
        require((rows < self._ends).all())
        return rows

    def _walk(self, at: Numbers) -> tuple[Numbers, Numbers]:
        """Where each row begins, and where its before-image ends. Each row takes some bytes."""
        events, starts, middles = np.arange(len(at)), [], []
        while len(events) >= _FEW_EVENTS:
            middle, ends = self._before.ends(at, events), self._ends[events]
            starts.append(at)
            middles.append(middle)
            at = self._after.ends(self._past_options(middle, events), events)
            require((at <= ends).all())
            events, at = events[at < ends], at[at < ends]
        for event, start in zip(events.tolist(), at.tolist(), strict=True):
            try:
                found = self._walk_one(event, start)
            except IndexError:
                raise ValueError("cut short") from None
            starts.append(found[0::2])
            middles.append(found[1::2])
        return np.sort(np.concatenate(starts)), np.sort(np.concatenate(middles))

    def _walk_one(self, event: int, at: int) -> Numbers:
        found, end, kind = array("q"), int(self._ends[event]), int(self._kinds[event])
        before, after = int(self._before.shapes[event]), int(self._after.shapes[event])
        has_before, has_after = kind != RowKind.WRITE, kind != RowKind.DELETE
        has_options = kind == RowKind.PARTIAL_UPDATE
        while at < end:
            found.append(at)
            if has_before:
                at = self._before.end(at, before)
            found.append(at)
            if has_options:
                require(self._data[at] <= _PARTIAL_JSON)
                at += 1 + self._data[at] * self._partial_bytes
            if has_after:
                at = self._after.end(at, after)
        require(at == end)
        return np.frombuffer(found, np.int64)

    def _past_options(self, at: Numbers, events: Numbers) -> Numbers:
        has_options = self._kinds[events] == RowKind.PARTIAL_UPDATE
        if not has_options.any():
            return at
        options = self._bytes.take(at, mode="clip").astype(np.int64) * has_options
        require((options <= _PARTIAL_JSON).all())
        past: Numbers = at + has_options + options * self._partial_bytes
        return past
