"""The data files of one version, kept from step to step so that only new commits are read."""

import base64
import json
import uuid
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

from cdc_assets.machine.places import Place
from cdc_assets.targets.delta import log
from cdc_assets.targets.delta.listing import Listing

_VECTOR_FIELDS = ("storageType", "pathOrInlineDv", "offset", "sizeInBytes", "cardinality")
# Further behind than this, a checkpoint is the shorter way.
_MOST_REPLAYED = 100
# Z85 is Python's Base85 in another alphabet.
_Z85 = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
_B85 = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"


@dataclass(frozen=True)
class DataFile:
    path: str
    """As the log has it, percent-encoded."""
    size: int
    modified: int
    stats_text: str | None
    vector: dict[str, Any] | None = None

    @classmethod
    def of(cls, add: dict[str, Any]) -> "DataFile":
        given = add.get("deletionVector") or {}
        vector = {name: given[name] for name in _VECTOR_FIELDS if given.get(name) is not None}
        return cls(
            add["path"], add["size"], add["modificationTime"], add.get("stats"), vector or None
        )

    @cached_property
    def stats(self) -> dict[str, Any]:
        return dict(json.loads(self.stats_text or "{}", parse_float=Decimal))

    @property
    def rows(self) -> int:
        """Deleted ones included. 0 if the log does not say."""
        return int(self.stats.get("numRecords") or 0)

    @property
    def deleted(self) -> int:
        return int(self.vector["cardinality"]) if self.vector else 0


@dataclass(frozen=True)
class _Known:
    version: int
    stamp: bytes | None
    files: dict[str, DataFile]


_known: dict[Place, _Known] = {}


def data_files(folder: Place, version: int) -> list[DataFile]:
    known = _known.get(folder)
    is_near = known and 0 <= version - known.version <= _MOST_REPLAYED
    if known and is_near and known.stamp and known.stamp == log.stamp(folder, known.version):
        last, files = known.version, dict(known.files)
    else:
        last, files = _checkpointed(folder, version)
    for later in range(last + 1, version + 1):
        if (commit := log.actions(folder, later)) is None:
            raise log.unreadable(folder, f"commit {later} is missing")
        # A file whose deletion vector changes is removed and added in one commit.
        for action in log.of("remove", commit):
            files.pop(action["path"], None)
        files |= {add["path"]: DataFile.of(add) for add in log.of("add", commit)}
    _known[folder] = _Known(version, log.stamp(folder, version), files)
    return list(files.values())


def deleted_share(folder: Place, version: int) -> float:
    """Of the rows in that version's files, the part that deletion vectors hide."""
    files = data_files(folder, version)
    hidden = sum(file.deleted for file in files)
    return hidden / max(sum(file.rows for file in files), hidden, 1)


def lacks_new_files(folder: Place, since: int | None, version: int) -> bool:
    """Whether a file that was added after `since`, and is still in use, is not there."""
    added: dict[str, dict[str, Any]] = {}
    first = max(0, version - _MOST_REPLAYED, 0 if since is None else since + 1)
    for later in range(first, version + 1):
        commit = log.actions(folder, later) or []
        for action in log.of("remove", commit):
            added.pop(action["path"], None)
        added |= {add["path"]: add for add in log.of("add", commit)}
    paths = {unquote(path) for path in added if ":" not in path and not path.startswith("/")}
    for add in added.values():
        if (vector := add.get("deletionVector")) and vector["storageType"] == "u":
            paths.add(str(PurePosixPath(vector["pathOrInlineDv"][:-20], vector_file(vector))))
    return not all((folder / path).exists() for path in paths)


def new_vector_id() -> str:
    return base64.b85encode(uuid.uuid4().bytes).translate(bytes.maketrans(_B85, _Z85)).decode()


def vector_file(vector: dict[str, Any]) -> str:
    """The name, with no folder, of the file of a deletion vector of the storage type `u`."""
    encoded = vector["pathOrInlineDv"][-20:].encode().translate(bytes.maketrans(_Z85, _B85))
    return f"deletion_vector_{uuid.UUID(bytes=base64.b85decode(encoded))}.bin"


def _checkpointed(folder: Place, version: int) -> tuple[int, dict[str, DataFile]]:
    listing = Listing(folder, log.last_checkpoint(folder), (folder / log.LOG_FOLDER).files())
    base = listing.base(version) or 0
    files = {add["path"]: DataFile.of(add) for add in listing.checkpointed(base)}
    return base or (-1 if listing.has(0) or not files else 0), files
