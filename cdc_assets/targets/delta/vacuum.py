"""Removes what no version from a given one on needs.

Delta's own VACUUM goes by age and not by version, leaves the log, and adds commits to it.
"""

import base64
import json
import re
import sys
import time
import uuid
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, NamedTuple
from urllib.parse import unquote

from cdc_assets.machine.places import File, Place
from cdc_assets.targets.delta import log

_ORPHAN_SECONDS = 86400
_DATA = re.compile(r"(_change_data/)?([^_./][^/]*/)*\.?[^_./][^/]*\.(parquet|bin)(\.crc)?")
_LOGGED = re.compile(r"\.?(\d{20})\.")
_CHECKPOINT = re.compile(r"(\d{20})\.checkpoint(\.\d{10}\.\d{10})?\.parquet")
_Z85 = bytes.maketrans(
    b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#",
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~",
)


class Entry(NamedTuple):
    """What Delta adds and removes: a data file, with the deletion vector that it has by then."""

    name: str
    vector: str | None
    offset: int | None


class History:
    """A table's files as they were listed, and its log from then on."""

    def __init__(self, folder: Place) -> None:
        self.folder = folder
        self._hint = log.last_checkpoint(folder)
        # Listed before the log is read, so a file that is committed meanwhile is not among them.
        self._files = folder.files()
        prefix = f"{log.LOG_FOLDER}/"
        self._logged = {
            file.path.removeprefix(prefix): file
            for file in self._files
            if file.path.startswith(prefix)
        }

    def has(self, version: int) -> bool:
        return f"{version:020}.json" in self._logged

    def base(self, version: int) -> int | None:
        """The newest version, up to that one, that is read without any before it."""
        found = filter(None, map(_CHECKPOINT.fullmatch, self._logged))
        # One in several parts may lack some, until the hint has reached it.
        whole = (int(match[1]) for match in found if not match[2] or int(match[1]) <= self._hint)
        return max((v for v in whole if v <= version), default=0 if self.has(0) else None)

    def remove_data(self, oldest: int) -> None:
        if (base := self.base(oldest)) is None or not self.has(oldest):
            return
        known, needed = self._replay(base, oldest)
        # A file that no commit names may belong to a write that is under way, unless it is old.
        committed = self._logged[f"{oldest:020}.json"].modified
        horizon = max(committed, time.time() - _ORPHAN_SECONDS)

        def is_waste(file: File) -> bool:
            name = file.path.rpartition("/")[2].removeprefix(".").removesuffix(".crc")
            if file.path.startswith(f"{log.LOG_FOLDER}/"):
                return name.endswith(".tmp") and file.modified < horizon
            if not _DATA.fullmatch(file.path) or name in needed:
                return False
            return name in known or file.modified < horizon

        self.folder.remove(file.path for file in self._files if is_waste(file))

    def remove_log(self, oldest: int) -> None:
        base = self.base(oldest) or 0
        dated = ((int(m[1]), name) for name in self._logged if (m := _LOGGED.match(name)))
        # Oldest first, so that a kill leaves no gap.
        old = [name for version, name in sorted(dated) if version < base]
        if old and self._hint < base:
            (self.folder / log.LOG_FOLDER).remove([log.HINT, f".{log.HINT}.crc"])
        (self.folder / log.LOG_FOLDER).remove(old)

    def deleted_share(self) -> float:
        """Of the rows in the newest version's files, the part that deletion vectors hide."""
        if (base := self.base(sys.maxsize)) is None:
            return 0.0
        live = {_entry(add): add for add in self._checkpointed(base)}
        for _, actions in self._commits(base):
            for action in _of("remove", actions):
                live.pop(_entry(action), None)
            live |= {_entry(add): add for add in _of("add", actions)}
        hidden = sum(
            (add.get("deletionVector") or {}).get("cardinality", 0) for add in live.values()
        )
        rows = sum(
            json.loads(add.get("stats") or "{}").get("numRecords", 0) for add in live.values()
        )
        return float(hidden / max(rows, hidden, 1))

    def _replay(self, base: int, oldest: int) -> tuple[set[str | None], set[str | None]]:
        """The names of the files that the log knows, and of those that are still needed."""
        live = set(map(_entry, self._checkpointed(base)))
        known = _names(live)
        needed: set[str | None] = set()
        version = base - 1
        for version, actions in self._commits(base):
            added, removed, changes = (
                set(map(_entry, _of(kind, actions))) for kind in ("add", "remove", "cdc")
            )
            known |= _names(added | removed | changes)
            if version <= oldest:
                live = (live - removed) | added
            if version >= oldest:
                needed |= _names(added | changes)
        listed = (int(name[:20]) for name in self._logged if re.fullmatch(r"\d{20}\.json", name))
        if version < max(listed):
            raise log.unreadable(self.folder, f"commit {version + 1} is missing")
        return known, needed | _names(live)

    def _commits(self, first: int) -> Iterator[tuple[int, log.Actions]]:
        while True:
            versions = range(first, first + 16)
            read = self.folder.each(lambda version: log.actions(self.folder, version), versions)
            present = [found or [] for found in takewhile(lambda found: found is not None, read)]
            yield from zip(versions, present, strict=False)
            if len(present) < len(versions):
                return
            first = versions.stop

    def _checkpointed(self, version: int) -> Iterator[dict[str, Any]]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        for name in self._logged:
            if (match := _CHECKPOINT.fullmatch(name)) and int(match[1]) == version:
                content = (self.folder / f"{log.LOG_FOLDER}/{name}").read()
                file = pq.ParquetFile(pa.BufferReader(content or b""))
                kinds = [kind for kind in ("add", "sidecar") if kind in file.schema_arrow.names]
                for batch in file.iter_batches(columns=kinds):
                    if "sidecar" in kinds and batch["sidecar"].null_count < len(batch):
                        raise log.unreadable(self.folder, "its checkpoints have sidecar files")
                    yield from filter(None, batch["add"].to_pylist())


def _of(kind: str, actions: log.Actions) -> log.Actions:
    return [action[kind] for action in actions if action.get(kind)]


def _names(entries: set[Entry]) -> set[str | None]:
    return {name for entry in entries for name in (entry.name, entry.vector)}


def _entry(action: dict[str, Any]) -> Entry:
    name = unquote(action["path"]).rpartition("/")[2]
    if not (vector := action.get("deletionVector")):
        return Entry(name, None, None)
    where = vector["pathOrInlineDv"]
    if vector["storageType"] == "u":
        identity = uuid.UUID(bytes=base64.b85decode(where[-20:].encode().translate(_Z85)))
        where = f"deletion_vector_{identity}.bin"
    elif vector["storageType"] == "p":
        where = unquote(where).rpartition("/")[2]
    return Entry(name, where, vector.get("offset"))
