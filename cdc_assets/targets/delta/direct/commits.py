"""Steps and compactions, each as one commit. The caller holds the table's lock."""

import json
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

import pyarrow as pa

from cdc_assets.changes.direct.keys import KeySet
from cdc_assets.machine.places import Place
from cdc_assets.model.errors import CdcError
from cdc_assets.model.target import Part, Replica, Step, UnsuitedError
from cdc_assets.targets.delta import log
from cdc_assets.targets.delta.direct.compaction import to_rewrite
from cdc_assets.targets.delta.direct.draft import Draft
from cdc_assets.targets.delta.direct.rows import Columns
from cdc_assets.targets.delta.folders import writing
from cdc_assets.targets.delta.snapshot import data_files

ENGINE = "cdc-assets"

_DORMANT = ("invariants", "appendOnly")
_KNOWN_FEATURES = {"deletionVectors", "timestampNtz", *_DORMANT}
# Any other of Delta's own may ask something of a writer.
_KNOWN_PROPERTIES = (
    "delta.enableDeletionVectors",
    "delta.enableExpiredLogCleanup",
    "delta.checkpointInterval",
    "delta.deletedFileRetentionDuration",
    "delta.logRetentionDuration",
    "delta.randomizeFilePrefixes",
)
_CHECKPOINT_EVERY = 20

# Files that only Spark can rewrite. Choosing them again would keep the others from their turn.
_left_alone: set[str] = set()


def write(
    folder: Place,
    before: log.Head | None,
    properties: Mapping[str, str],
    replica: Replica,
    parts: Iterable[Part],
    step: Step,
) -> None:
    """`properties` are those that the table must have."""
    columns, now = Columns(replica.schema), int(time.time() * 1000)
    if replica.schema.shape.partition_by or replica.schema.shape.cluster_by:
        raise UnsuitedError("it is to be partitioned or clustered")
    if before:
        _require_plain(before, properties, columns)
    start = [] if before else _creation(properties, columns, now)
    with _drafting(folder, columns, before) as draft:
        operation = "WRITE"
        for keys, runs in parts:
            if keys is not None:
                draft.delete(KeySet(keys.rename_columns(columns.key)))
                operation = "MERGE"
            draft.add([map(columns.from_cells, run) for run in runs])
        actions = draft.actions(changes_rows=True)
    mark = {"txn": {"appId": replica.writer, "version": step.number, "lastUpdated": now}}
    _commit(draft, before, operation if before else "WRITE", [*start, mark, *actions])


def compact(folder: Place, head: log.Head, replica: Replica) -> None:
    files = data_files(folder, head.version)
    if chosen := to_rewrite([file for file in files if file.path not in _left_alone]):
        with _drafting(folder, Columns(replica.schema), head) as draft:
            draft.rewrite(chosen, _left_alone)
            actions = draft.actions(changes_rows=False)
        _commit(draft, head, "OPTIMIZE", actions)


def checkpoint(folder: Place, head: log.Head) -> None:
    """If one is due. Readers replay every commit since the last."""
    every = int(head.properties.get("delta.checkpointInterval", _CHECKPOINT_EVERY))
    if head.version - max(log.last_checkpoint(folder), 0) >= every:
        # Hadoop would check the new hint against the sum of the one that Spark wrote.
        (folder / log.LOG_FOLDER).remove([f".{log.HINT}.crc"])
        log.open_table(folder, head.version).create_checkpoint()


def _require_plain(head: log.Head, wanted: Mapping[str, str], columns: Columns) -> None:
    _require_known(head.properties)
    if not wanted.items() <= head.properties.items():
        raise UnsuitedError("its properties must change")
    if head.partitioned or not {*_features(columns)} <= {*head.features} <= _KNOWN_FEATURES:
        raise UnsuitedError("it is partitioned, or has other features than ours")
    held = {field["name"]: field for field in head.fields}
    if held != {field["name"]: field for field in columns.fields}:
        raise UnsuitedError("its columns are not plainly those that were written")


def _require_known(properties: Mapping[str, str]) -> None:
    if properties.get("delta.enableDeletionVectors") != "true":
        raise UnsuitedError("its deletion vectors are off")
    for name, value in properties.items():
        is_off = name.startswith("delta.enable") and value == "false"
        if name.lower().startswith("delta.") and name not in _KNOWN_PROPERTIES and not is_off:
            raise UnsuitedError(f"it has the property {name}")


def _features(columns: Columns) -> list[str]:
    types = json.dumps([field["type"] for field in columns.fields])
    return ["deletionVectors", *(["timestampNtz"] if "timestamp_ntz" in types else [])]


def _creation(properties: Mapping[str, str], columns: Columns, now: int) -> log.Actions:
    _require_known(properties)
    features = _features(columns)
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features}
    metadata = {
        "id": str(uuid.uuid4()),
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps({"type": "struct", "fields": columns.fields}),
        "partitionColumns": [],
        "configuration": dict(properties),
        "createdTime": now,
    }
    return [
        {"protocol": protocol | {"writerFeatures": [*features, *_DORMANT]}},
        {"metaData": metadata},
    ]


@contextmanager
def _drafting(folder: Place, columns: Columns, head: log.Head | None) -> Iterator[Draft]:
    draft = Draft(folder, columns, data_files(folder, head.version) if head else [])
    try:
        with writing(folder):
            try:
                yield draft
            except (pa.ArrowException, FileNotFoundError) as error:
                raise UnsuitedError(f"Arrow could not read or write it: {error}") from error
    except Exception:
        _discard(draft)
        raise


def _commit(draft: Draft, before: log.Head | None, operation: str, actions: log.Actions) -> None:
    """If this fails the commit may yet have landed, so the draft's files are left to vacuum."""
    if not append_commit(draft.folder, before, operation, actions):
        _discard(draft)
        raise UnsuitedError("someone else has committed meanwhile")


def append_commit(
    folder: Place, before: log.Head | None, operation: str, actions: log.Actions
) -> bool:
    """False if someone else has taken the version after `before`."""
    info = {
        "timestamp": int(time.time() * 1000),
        "operation": operation,
        "operationParameters": {},
        "isBlindAppend": False,
        "engineInfo": ENGINE,
        "txnId": str(uuid.uuid4()),
    } | ({"readVersion": before.version} if before else {})
    lines = (
        json.dumps(action, separators=(",", ":")) for action in [{"commitInfo": info}, *actions]
    )
    content = "".join(f"{line}\n" for line in lines).encode()
    place = log.commit_file(folder, before.version + 1 if before else 0)
    with writing(folder):
        # An object store's client may repeat a request that had succeeded.
        return place.write_new(content) or place.read() == content


def _discard(draft: Draft) -> None:
    with suppress(OSError, CdcError):
        draft.folder.remove(draft.made)
