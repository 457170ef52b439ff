"""Deletion vectors: for a data file, the positions of the rows that no longer count."""

import struct
import zlib
from collections.abc import Sequence
from typing import Any

from pyroaring import BitMap64

from cdc_assets.machine.places import Place
from cdc_assets.model.target import UnsuitedError
from cdc_assets.targets.delta.snapshot import new_vector_id, vector_file

_FILE_VERSION = b"\x01"
_PORTABLE = struct.pack("<I", 1681511377)


def read(folder: Place, vector: dict[str, Any] | None) -> BitMap64:
    if vector is None:
        return BitMap64()
    if vector["storageType"] != "u":
        raise UnsuitedError("a deletion vector is inline, or outside the table")
    size = vector["sizeInBytes"]
    place = folder / vector["pathOrInlineDv"][:-20] / vector_file(vector)
    with place.opened() as file:
        framed = file.read_at(size + 8, vector.get("offset", 0))
    data = framed[4:-4]
    if framed != _framed(data) or len(data) != size or not data.startswith(_PORTABLE):
        raise UnsuitedError(f"{place} is damaged, or of an older kind")
    return BitMap64.deserialize(data[4:])


def encode(bitmaps: Sequence[BitMap64]) -> tuple[bytes, list[dict[str, Any]]]:
    """The content of one new file for all of them, and what the log says of each."""
    identity = new_vector_id()
    content, vectors = bytearray(_FILE_VERSION), []
    for bitmap in bitmaps:
        bitmap.run_optimize()
        data = _PORTABLE + bitmap.serialize()
        place = {"storageType": "u", "pathOrInlineDv": identity, "offset": len(content)}
        vectors.append(place | {"sizeInBytes": len(data), "cardinality": len(bitmap)})
        content += _framed(data)
    return bytes(content), vectors


def _framed(data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + data + struct.pack(">I", zlib.crc32(data))
