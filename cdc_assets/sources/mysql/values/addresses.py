"""MariaDB's UUID, INET4 and INET6, which the log has as bytes, in the server's text."""

import numpy as np
import pyarrow as pa

from cdc_assets.sources.mysql.values.printing import digits, joined, only_where, text_of, unpadded
from cdc_assets.sources.mysql.values.spans import Bytes

_HEX = digits(np.arange(256), 2, 16)
_DECIMAL = unpadded(digits(np.arange(256), 3))


def uuids(raw: Bytes) -> pa.Array:
    a, b, c, d, e = np.split(_HEX[raw].reshape(-1, 32), [8, 12, 16, 20], axis=1)
    return text_of(a, b"-", b, b"-", c, b"-", d, b"-", e)


def inet4s(raw: Bytes) -> pa.Array:
    return text_of(_dotted(raw))


def inet6s(raw: Bytes) -> pa.Array:
    groups = raw.view(">u2")
    # The first of the longest runs of zeros is left out, even a run of one.
    run = length = end = np.zeros(len(raw), np.int64)
    for place in range(8):
        run = (run + 1) * (groups[:, place] == 0)
        length, end = np.maximum(run, length), np.where(run > length, place + 1, end)
    start = end - length
    holds_inet4 = (start == 0) & ((length == 6) | ((length == 5) & (groups[:, 5] == 0xFFFF)))

    pieces = []
    for place in range(8):
        shown = ((place < start) | (place >= end)) & ~(holds_inet4 & (place >= 6))
        group = unpadded(_HEX[raw[:, 2 * place : 2 * place + 2]].reshape(-1, 4))
        pieces += [
            only_where((start == place) & (length > 0), b":" if place else b"::"),
            only_where(shown, joined(group, b":" if place < 7 else b"")),
        ]
    return text_of(*pieces, only_where(holds_inet4, _dotted(raw[:, 12:])))


def _dotted(raw: Bytes) -> Bytes:
    a, b, c, d = (_DECIMAL[raw[:, place]] for place in range(4))
    return joined(a, b".", b, b".", c, b".", d)
