"""The last change per key, of events that give every value."""

from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cdc_assets.changes.identity import is_floating
from cdc_assets.model.events import BEFORE, DELETE, UPDATE
from cdc_assets.model.schema import SEQUENCE_COLUMN, Schema, element_type
from cdc_assets.model.target import UnsuitedError


def has_plain_key(schema: Schema) -> bool:
    """Whether Arrow's equality is the key's own. It is not for floats, nor for arrays."""
    kinds = [column.type for column in schema.key_columns]
    return bool(kinds) and not any(is_floating(kind) or element_type(kind) for kind in kinds)


def last_per_key(events: pa.Table, schema: Schema) -> tuple[pa.Table, NDArray[np.bool_]]:
    """Every key that the events touch, and which events give the rows left at those keys."""
    names = [column.cell for column in schema.key_columns]
    new = events.select(names)
    old = events.select([BEFORE + name for name in names]).rename_columns(names)
    differs = reduce(pc.or_, (pc.not_equal(old[n], new[n]).fill_null(True) for n in names))
    is_logged = pc.and_kleene(pc.equal(events["_operation"], UPDATE), events["_has_before"])
    is_delete = pc.equal(events["_operation"], DELETE)
    leaves = pc.or_(is_delete, pc.and_(is_logged.fill_null(False), differs))

    # An odd rank is an upsert's. The two halves of a key update are never at the same key.
    order = np.argsort(events[SEQUENCE_COLUMN].to_numpy(), kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(0, 2 * len(order), 2)
    changes = pa.concat_tables(
        [
            old.append_column("_rank", pa.array(ranks)).filter(leaves),
            new.append_column("_rank", pa.array(ranks + 1)).filter(pc.invert(is_delete)),
        ]
    )
    if any(changes[name].null_count for name in names):
        # Every other key is told apart by its value alone, also from a rescued one.
        raise UnsuitedError("a key is NULL or rescued")
    last = changes.group_by(names, use_threads=False).aggregate([("_rank", "max")])
    won = last["_rank_max"].to_numpy()
    stays = np.zeros(len(events), bool)
    stays[order[won[won % 2 == 1] // 2]] = True
    return last.select(names), stays
