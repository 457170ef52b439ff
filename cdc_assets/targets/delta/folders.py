"""Where replicas live under the target's folder."""

import hashlib
import os
import re
from collections.abc import Collection
from pathlib import Path

from cdc_assets.model.errors import CdcError, Problem

_DROPPED = "_dropped"
_MAX_NAME = 100
_UNSAFE = re.compile(r"[^A-Za-z0-9_.-]")
# delta-rs decodes a path twice, so it would look for `a%20b` in `a b`.
_UNUSABLE = re.compile(r"[\\\x00-\x1f]|%[0-9A-Fa-f]{2}")


def locate(root: Path, schema_name: str, name: str, table_id: str, taken: Collection[str]) -> Path:
    # Some file systems ignore case.
    used = {location.casefold() for location in taken}
    folder = root / _safe(schema_name) / _safe(name)
    while str(folder).casefold() in used:
        folder = folder.with_name(f"{folder.name}-{_safe(table_id)}")
    return folder


def aside(root: Path, location: Path, table_id: str) -> Path:
    if location.parent == root / _DROPPED:
        return location
    return root / _DROPPED / f"{location.parent.name[:60]}.{location.name[:80]}-{_safe(table_id)}"


def _safe(name: str) -> str:
    """Spark hides what starts with `.` or `_`; the hash keeps apart names that look alike."""
    plain = _UNSAFE.sub("_", name).lstrip("._")[:_MAX_NAME]
    if plain and plain == name:
        return name
    digest = hashlib.sha256(name.encode()).hexdigest()[:8]
    return f"{plain[: _MAX_NAME - 9] or 'x'}-{digest}"


def move(old: Path, new: Path) -> None:
    if old == new or not old.exists():
        return
    if new.exists() and not new.samefile(old) and (not new.is_dir() or any(new.iterdir())):
        raise CdcError(
            "target_occupied",
            f"The replica at {old} belongs at {new}, but something else is there.",
            f"Move or remove {new}.",
        )
    try:
        new.parent.mkdir(parents=True, exist_ok=True)
        old.rename(new)
    except OSError as error:
        raise unwritable(new, error) from error


def unwritable(folder: Path, error: OSError) -> CdcError:
    return CdcError(
        "target_unwritable",
        f"Could not write {folder}: {error.strerror or error}.",
        "Check that folder's permissions, and the free space on its disk.",
    )


def require_usable(folder: Path) -> None:
    if found := _UNUSABLE.search(str(folder)):
        raise CdcError(
            "target_path",
            f"The path {folder} holds {found[0]!r}, which Delta Lake cannot use.",
            "Choose a folder without it for target.url.",
        )


def problems(root: Path) -> list[Problem]:
    try:
        require_usable(root)
    except CdcError as error:
        return [error.problem]
    nearest = next(folder for folder in (root, *root.parents) if os.path.lexists(folder))
    if not nearest.is_dir():
        cause = "is not a folder"
    elif not os.access(nearest, os.W_OK | os.X_OK):
        cause = "may not be written by this user"
    else:
        return []
    message = f"The target {root} cannot be written, because {nearest} {cause}."
    return [Problem("target_unwritable", message, "Mend that, or choose another target.url.")]
