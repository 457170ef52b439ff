"""Which files to rewrite after a step, so that neither steps nor readers slow down over time."""

from collections.abc import Sequence

from cdc_assets.targets.delta.snapshot import DataFile

_SMALL_BYTES = 16 * 2**20
_MOST_BYTES = 64 * 2**20
_FEWEST_JOINED = 8
_MOST_JOINED = 256
_WORN_SHARE = 0.3
# Below this, deleted rows cost a reader less than a commit of their own costs us.
_WORN_ROWS = 10_000


def to_rewrite(files: Sequence[DataFile]) -> list[DataFile]:
    """A bounded amount of work, since the table's next step waits for it."""
    return _to_join(files) or _most_worn(files)


def _to_join(files: Sequence[DataFile]) -> list[DataFile]:
    """Each at least doubles, so a row is rewritten only a few times before its file is large."""
    small = sorted((file for file in files if _live_bytes(file) < _SMALL_BYTES), key=_live_bytes)
    count, total = 0, 0.0
    for number, file in enumerate(small[:_MOST_JOINED], 1):
        size = _live_bytes(file)
        if (total := total + size) > _MOST_BYTES:
            break
        if 2 * size <= total:
            count = number
    return small[:count] if count >= _FEWEST_JOINED else []


def _most_worn(files: Sequence[DataFile]) -> list[DataFile]:
    worn = [file for file in files if file.deleted > max(_WORN_ROWS, _WORN_SHARE * file.rows)]
    return sorted(worn, key=lambda file: file.deleted / max(file.rows, 1))[-1:]


def _live_bytes(file: DataFile) -> float:
    return file.size * (1 - file.deleted / max(file.rows, 1))
