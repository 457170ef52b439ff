"""Moves and removes a replica, so that a kill at any point leaves a whole table or none."""

from contextlib import suppress
from pathlib import Path

from cdc_assets.machine.places import Place
from cdc_assets.model.errors import CdcError
from cdc_assets.targets.delta import log, markers
from cdc_assets.targets.delta.folders import writing
from cdc_assets.targets.delta.lock import table_lock


def move(old: Place, new: Place) -> None:
    if old == new:
        return
    if not (old.local and new.local):
        _copy_and_remove(old, new)
    elif (old / markers.OURS).exists():
        # A write that is under way would go on at the old path, which may soon be another's.
        with table_lock(None, old):
            _rename(old.local, new)
    else:
        _rename(old.local, new)


def drop(folder: Place) -> None:
    """Only a folder that bears our mark is ever removed."""
    if not ((folder / markers.OURS).exists() or (folder / markers.PARTIAL).exists()):
        return
    with table_lock(None, folder), writing(folder):
        (folder / markers.PARTIAL).write(b"")
        clear(folder)
        folder.remove_tree()


def clear(folder: Place, *, keep: str = "") -> None:
    """Empty a folder that is marked as partial. That mark goes last."""
    last = [name for name in (markers.OURS, markers.PARTIAL) if name != keep]
    folder.remove(file.path for file in folder.files() if file.path not in (*last, keep))
    for name in last:
        folder.remove([name])


def _rename(old: Path, new: Place) -> None:
    if not old.exists():
        return
    to = Path(new.url)
    if (new / markers.PARTIAL).exists():
        drop(new)
    if to.exists() and not to.samefile(old) and (not to.is_dir() or any(to.iterdir())):
        raise _occupied(old, new)
    with writing(new):
        to.parent.mkdir(parents=True, exist_ok=True)
        old.rename(to)


def _copy_and_remove(old: Place, new: Place) -> None:
    """An object store has no rename. The old table stays whole until the new one is."""
    if (leaving := log.head(old, None)) is None:
        return
    paths = [file.path for file in old.files()]
    # The log goes last, so that no version names a file that has yet to come.
    commits = [path for path in paths if path.startswith(f"{log.LOG_FOLDER}/")]
    data = sorted(set(paths) - set(commits))
    if (arrived := log.head(new, None)) is None:
        if not (new / markers.PARTIAL).exists() and new.files():
            raise _occupied(old, new)
        (new / markers.PARTIAL).write(b"")
        clear(new, keep=markers.PARTIAL)
        for part in (data, commits):
            old.each(lambda path: (old / path).copy_to(new / path), part)
        new.remove([markers.PARTIAL])
    elif arrived.table_id != leaving.table_id:
        raise _occupied(old, new)
    # While its log stands, the move is seen to be unfinished. So the bulk goes before that does.
    old.remove(path for path in data if path != markers.OURS)
    (old / markers.PARTIAL).write(b"")
    clear(old)
    with suppress(CdcError):
        old.remove_tree()


def _occupied(old: Path | Place, new: Place) -> CdcError:
    return CdcError(
        "target_occupied",
        f"The replica at {old} belongs at {new}, but something else is there.",
        f"Move or remove {new}.",
    )
