"""What a table's transaction log says, read without a JVM."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cdc_assets.model.errors import TransientError

if TYPE_CHECKING:
    from deltalake import DeltaTable

LOG_FOLDER = "_delta_log"

Actions = list[dict[str, Any]]


@dataclass(frozen=True)
class Head:
    table_id: str
    version: int
    step: int | None
    features: tuple[str, ...]


def head(folder: Path, writer: str | None) -> Head | None:
    """None if nothing was ever committed there."""
    if not _has_commits(folder / LOG_FOLDER):
        return None
    try:
        table = _open(folder, None)
        step = None if writer is None else table.transaction_version(writer)
        features = tuple(table.protocol().writer_features or ())
        return Head(str(table.metadata().id), table.version(), step, features)
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise TransientError(
            "replica_unreadable",
            f"Could not read the Delta log of {folder}: {cause}",
            "If it is damaged, remove that folder, and the table is copied again.",
        ) from error


def commit_of(folder: Path, writer: str, after: int, through: int) -> int:
    """The writer's last commit in that range, in which others may have committed too."""
    versions = range(through, after, -1)
    return next((v for v in versions if _is_by(_actions(folder, v) or [], writer)), through)


def disturbed(folder: Path, writer: str, since: int, version: int) -> bool:
    """Whether others have changed rows or columns after `since`, or may have."""
    return version < since or any(
        _disturbs(folder, writer, later) for later in range(since + 1, version + 1)
    )


def _disturbs(folder: Path, writer: str, version: int) -> bool:
    actions = _actions(folder, version)
    if actions is None:
        return True
    if _is_by(actions, writer):
        return False
    files = (action[kind] for action in actions for kind in ("add", "remove") if action.get(kind))
    if any(file.get("dataChange", True) for file in files):
        return True
    if not any(action.get("metaData") for action in actions):
        return False
    return _columns(folder, version - 1) != _columns(folder, version)


def _is_by(actions: Actions, writer: str) -> bool:
    return any((action.get("txn") or {}).get("appId") == writer for action in actions)


def _actions(folder: Path, version: int) -> Actions | None:
    try:
        lines = (folder / LOG_FOLDER / f"{version:020}.json").read_bytes().splitlines()
    except FileNotFoundError:
        return None
    return [json.loads(line) for line in lines if line.strip()]


def _columns(folder: Path, version: int) -> list[tuple[str, Any]]:
    fields = json.loads(_open(folder, version).schema().to_json())["fields"]
    return [(field["name"], field["type"]) for field in fields]


def _has_commits(log: Path) -> bool:
    return log.is_dir() and any(
        entry.name[:20].isdigit() and entry.suffix in (".json", ".parquet")
        for entry in log.iterdir()
    )


def _open(folder: Path, version: int | None) -> "DeltaTable":
    from deltalake import DeltaTable

    return DeltaTable(folder.as_uri(), version=version)
