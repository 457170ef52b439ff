"""Prints a column of numbers at once, into a matrix with a row of ASCII for each value.

A zero byte in a matrix is a gap, which the text does not have.
"""

import numpy as np
import pyarrow as pa

from cdc_assets.sources.mysql.values.spans import Bytes, Mask, Numbers, binary_of, offsets_of

_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)


def digits(numbers: Numbers, width: int, base: int = 10) -> Bytes:
    matrix = np.empty((len(numbers), width), np.uint8)
    for place in reversed(range(width)):
        rest = numbers // base
        matrix[:, place] = _DIGITS[numbers - rest * base]
        numbers = rest
    return matrix


def unpadded(matrix: Bytes, least: int = 1) -> Bytes:
    """Digits with no leading zeros, except to make up `least`."""
    keep = np.logical_or.accumulate(matrix != ord("0"), axis=1)
    keep[:, -least:] = True
    return only_where(keep, matrix)


def only_where(wanted: Mask, piece: Bytes | bytes) -> Bytes:
    matrix = np.frombuffer(piece, np.uint8) if isinstance(piece, bytes) else piece
    kept: Bytes = matrix * (wanted[:, None] if wanted.ndim == 1 else wanted)
    return kept


def joined(*pieces: Bytes | bytes) -> Bytes:
    """Side by side. At least one must be a matrix."""
    count = next(len(piece) for piece in pieces if not isinstance(piece, bytes))
    matrices = [np.frombuffer(p, np.uint8) if isinstance(p, bytes) else p for p in pieces]
    return np.hstack([np.broadcast_to(m, (count, m.shape[-1])) for m in matrices])


def text_of(*pieces: Bytes | bytes) -> pa.Array:
    matrix = joined(*pieces)
    keep = matrix != 0
    return binary_of(offsets_of(keep.sum(axis=1)), matrix[keep]).view(pa.string())
