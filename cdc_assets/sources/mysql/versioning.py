"""MariaDB logs a versioned table's history too. Only its current rows are replicated."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from cdc_assets.model.errors import InDoubtError
from cdc_assets.sources.mysql.images import Images, RowKind, Values
from cdc_assets.sources.mysql.layout import Slot
from cdc_assets.sources.mysql.table_map import Type
from cdc_assets.sources.mysql.values.spans import Mask

# A current row ends at the last TIMESTAMP(6), which version 11.5 moved from 2038 to 2106.
_NEVER = [seconds << 24 | 999_999 for seconds in (2**31 - 1, 2**32 - 1)]


def current_images(images: Images, slots: Sequence[Slot]) -> tuple[Mask, Mask]:
    """The rows that have a before-image of a current row, and those with such an after-image."""
    had, has = images.kinds != RowKind.WRITE, images.kinds != RowKind.DELETE
    place = next((n for n, slot in enumerate(slots) if slot.field.generated == "row end"), None)
    if place is None:
        return had, has
    before, after = _column(images.before(), place), _column(images.after(), place)
    by_time = slots[place].logged.type in (Type.TIMESTAMP, Type.OLD_TIMESTAMP)
    if not (by_time and slots[place].size == 7 and np.array_equal(before.stored, had)):
        raise _unclear()
    if (has & ~had & ~after.stored).any():
        raise _unclear()
    was_current = had & _is_never(before)
    return was_current, has & np.where(after.stored, _is_never(after), was_current)


def _column(columns: Iterator[Values], place: int) -> Values:
    return next(islice(columns, place, None))


def _is_never(values: Values) -> Mask:
    ends = values.spans.big_endian(7)
    never: Mask = (ends == _NEVER[0]) | (ends == _NEVER[1])
    return never


def _unclear() -> InDoubtError:
    return InDoubtError(
        "unclear_version", "The log does not tell a versioned table's rows from its history."
    )
