"""The folder for downloads, and the one safe way to fill it."""

import fcntl
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

from cdc_assets.machine import account
from cdc_assets.model.errors import CdcError

_APPLICATION = "cdc-assets"
_DONE = ".done"


def cache_dir() -> Path:
    """The user's cache. It may not exist yet."""
    if chosen := os.environ.get("CDC_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    return platformdirs.user_cache_path(_APPLICATION)


def system_cache_dir() -> Path:
    """The machine's cache, which only root can write and every user can reach."""
    return platformdirs.site_cache_path(_APPLICATION)


def server_cache_dir() -> Path:
    """A server reads its libraries and time zones by absolute path, so it must reach them."""
    own = cache_dir()
    if not account.is_root():
        return own
    # A folder that cannot be made is reported when it is filled.
    with suppress(OSError):
        own.mkdir(parents=True, exist_ok=True)
    if account.server_can_reach(own):
        return own
    shared = system_cache_dir()
    with suppress(OSError):
        shared.mkdir()
        shared.chmod(0o755)
    return shared


def is_populated(folder: Path) -> bool:
    try:
        return (folder / _DONE).exists()
    except OSError:
        return False


def populate(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Have `fill` write the empty `folder`, unless some process has already finished doing so.

    Conda writes a prefix's path into its files, so the folder is filled in place and not renamed.
    The marker comes last: a folder without it was left by a kill, and is filled again.
    """
    if is_populated(folder):
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with folder.with_name(f"{folder.name}.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not is_populated(folder):
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                (folder / _DONE).touch()
    except OSError as error:
        raise CdcError(
            "cache_unwritable",
            f"Could not write {folder}: {error.strerror or error}.",
            "Set CDC_CACHE_DIR to a writable folder with 1 GB free.",
        ) from error
    return folder
