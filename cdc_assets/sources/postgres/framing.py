"""Checks the type, size and order of messages as they arrive, before any position is believed.

pgoutput has no checksum, so this uses what it says twice. Row images are checked in `tuples`.
"""

import numpy as np

from cdc_assets.sources.postgres.messages import (
    BEGIN,
    BODY,
    COMMIT,
    DATA,
    DELETE,
    INSERT,
    KEEPALIVE,
    ORIGIN,
    RELATION,
    TRUNCATE,
    TYPE,
    UPDATE,
    Messages,
    damaged,
    expect,
)

_FIXED_SIZES = {KEEPALIVE: 18, BEGIN: BODY + 20, COMMIT: BODY + 25}
_LEAST_SIZES = _FIXED_SIZES | {
    **dict.fromkeys((INSERT, UPDATE, DELETE), BODY + 7),
    RELATION: BODY + 9,
    TRUNCATE: BODY + 9,
    TYPE: BODY + 6,
    ORIGIN: BODY + 9,
}
_LEAST = np.array([_LEAST_SIZES.get(kind, 0) for kind in range(256)])
_MOST = np.array([_FIXED_SIZES.get(kind, 2**31) for kind in range(256)])


class Framing:
    def __init__(self, position: int) -> None:
        self._position = position
        """The furthest that the server has said it has read."""
        self._in_transaction = False
        self._commit = self._time = 0
        """What the last Begin announced."""

    def check(self, messages: Messages) -> None:
        _check_sizes(messages)
        _check_names(messages)
        self._check_order(messages)

    def _check_order(self, messages: Messages) -> None:
        kinds, starts, numbers = messages.kinds, messages.starts, messages.numbers
        marks = np.flatnonzero((kinds == BEGIN) | (kinds == COMMIT) | (kinds == KEEPALIVE))
        kinds, starts = kinds[marks], starts[marks]
        is_begin, is_commit, is_keepalive = kinds == BEGIN, kinds == COMMIT, kinds == KEEPALIVE
        begun = np.cumsum(is_begin)
        depths = np.append(0, begun - np.cumsum(is_commit)) + self._in_transaction
        expect(((depths == 0) | (depths == 1)).all(), "transactions do not begin and end in turn")
        between = np.diff(marks, prepend=-1, append=len(messages)) - 1
        expect(not between[depths == 0].any(), "a message is outside any transaction")

        begins, ends = starts[is_begin] + BODY, starts[is_commit] + BODY
        commits = np.append(self._commit, numbers(begins, "i8"))[np.append(0, begun)]
        times = np.append(self._time, numbers(begins + 8, "i8"))
        expect(
            not messages.bytes[ends].any()
            and (numbers(ends + 1, "i8") == commits[1:][is_commit]).all()
            and (numbers(ends + 17, "i8") == times[begun[is_commit]]).all(),
            "a Commit does not match its Begin",
        )

        # A keepalive has its position here, and so has the wrapper of a Commit.
        positions = np.where(is_begin, 0, numbers(starts + 1, "i8"))
        reached = np.maximum.accumulate(np.append(self._position, positions))
        is_open = depths == 1
        expect(
            (positions[is_keepalive] >= 0).all()
            and (positions[is_commit] == numbers(ends + 9, "i8")).all()
            and (positions[is_commit] > commits[1:][is_commit]).all()
            # Resuming there would skip the transaction. This also ends the wait for a lost Commit.
            and (reached[is_open] <= commits[is_open]).all(),
            "its positions are out of order",
        )
        self._position, self._in_transaction = int(reached[-1]), bool(is_open[-1])
        self._commit, self._time = int(commits[-1]), int(times[-1])


def _check_sizes(messages: Messages) -> None:
    kinds, sizes = messages.kinds, messages.sizes
    is_data = messages.bytes[messages.starts] == DATA
    wrapped_rightly = np.where(is_data, kinds != KEEPALIVE, kinds == KEEPALIVE)
    expect(wrapped_rightly.all(), "a message is of an unknown type")
    least = _LEAST[kinds]
    if not least.all():
        raise damaged(f"a message is of the unknown type 0x{kinds[least.argmin()]:02X}")
    expect(((least <= sizes) & (sizes <= _MOST[kinds])).all(), "a message has the wrong size")


def _check_names(messages: Messages) -> None:
    """Nothing reads these two kinds, so a row with a damaged tag must not pass for one of them."""
    for kind, head, names in ((TYPE, 4, 2), (ORIGIN, 8, 1)):
        chosen = messages.kinds == kind
        starts, sizes = messages.starts[chosen], messages.sizes[chosen]
        spans = zip((starts + BODY + head).tolist(), (starts + sizes).tolist(), strict=True)
        expect(
            not messages.bytes[starts + sizes - 1].any()
            and all(messages.data.count(0, start, end) == names for start, end in spans),
            "a Type or Origin message is malformed",
        )
