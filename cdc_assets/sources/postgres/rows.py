"""Turns the row messages of one relation into the columns of staged events."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdc_assets.model import events
from cdc_assets.model.errors import InDoubtError
from cdc_assets.model.schema import Column
from cdc_assets.sources.postgres.layout import Layout
from cdc_assets.sources.postgres.messages import BODY, DELETE, UPDATE, Mask, Messages, Numbers
from cdc_assets.sources.postgres.tracked import Tracked
from cdc_assets.sources.postgres.tuples import Images
from cdc_assets.sources.postgres.values import decode_column

_NEW, _WHOLE_OLD = b"NO"
_OPERATIONS = pa.array([events.INSERT, events.UPDATE, events.DELETE])


def decode_rows(
    messages: Messages, indexes: Numbers, tracked: Tracked, layout: Layout
) -> dict[str, pa.Array]:
    schema, kinds = tracked.info.schema, messages.kinds[indexes]
    tags = messages.starts[indexes] + BODY + 4
    has_before, has_whole_before = messages.bytes[tags] != _NEW, messages.bytes[tags] == _WHOLE_OLD
    has_new = kinds != DELETE
    before = Images(messages, tags + 1, has_before, len(layout.ids))
    new = Images(messages, before.ends + has_before, has_new, len(layout.ids))

    cells: dict[str, pa.Array] = {}
    left_out: dict[int, Mask] = {}
    for column in schema.columns:
        # An image of the old key has NULL in the other columns, whatever they held.
        known_before = has_before if column.id in schema.key else has_whole_before
        if column.id in layout.younger:
            fill = pa.scalar(layout.younger[column.id], pa.string())
            text, old_text = pc.if_else(has_new, fill, None), pc.if_else(known_before, fill, None)
        else:
            place = layout.ids.index(column.id)
            text, old_text = new.text(place), before.text(place) if known_before.any() else None
            unchanged = new.unchanged(place)
            if (unchanged & known_before).any():
                text = pc.if_else(unchanged & known_before, old_text, text)
            if (unknown := unchanged & ~known_before).any():
                left_out[column.id] = unknown
            identifies = column.id in schema.key or not schema.key
            if (identifies and unknown.any()) or before.unchanged(place).any():
                raise InDoubtError("left_out_key", f"The log leaves out values of {column.name}.")
        _check_labels(tracked, column, text)
        cells |= decode_column(text, column)
        if known_before.any():
            old_cells = decode_column(old_text, column)
            cells |= {events.BEFORE + name: cell for name, cell in old_cells.items()}

    codes = (kinds == UPDATE) + 2 * (kinds == DELETE)
    head = {"_operation": _OPERATIONS.take(codes), "_has_before": pa.array(has_before)}
    if left_out:
        head["_left_out"] = _id_lists(left_out)
    return head | {name: cell for name, cell in cells.items() if cell.null_count < len(cell)}


def _id_lists(masks: dict[int, Mask]) -> pa.ListArray:
    matrix = np.column_stack(list(masks.values()))
    ids = np.array(list(masks), np.int32)[np.nonzero(matrix)[1]]
    counts = matrix.sum(axis=1)
    offsets = np.concatenate(([0], np.cumsum(counts))).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, ids, mask=pa.array(counts == 0))


def _check_labels(tracked: Tracked, column: Column, text: pa.StringArray) -> None:
    """The log prints an enum with the label that it had at the time, which may since be another."""
    kind = tracked.table.types[column.id]
    if kind.is_enum and not set(pc.unique(text).to_pylist()) <= {None, *kind.labels.values()}:
        raise InDoubtError("label_renamed", f"A label of {column.source_type} was renamed.")
