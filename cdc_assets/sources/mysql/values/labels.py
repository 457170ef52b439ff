"""Enums and sets, which the log has as numbers."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdc_assets.sources.mysql.values.spans import Numbers, offsets_of, require


class UnknownLabelError(ValueError):
    """A value uses a label whose text we do not have."""


def label_array(labels: Sequence[str | None]) -> pa.Array:
    """By ordinal. 0 is what the server stores for a value that is not in the list."""
    return pa.array(["", *labels], pa.string())


def enums(ordinals: Numbers, labels: pa.Array) -> pa.Array:
    require((ordinals < len(labels)).all())
    return _known(labels.take(ordinals))


def sets(masks: Numbers, labels: pa.Array) -> pa.Array:
    distinct, which = np.unique(masks, return_inverse=True)
    members = np.unpackbits(distinct.view(np.uint8).reshape(-1, 8), axis=1, bitorder="little")
    names = enums(np.nonzero(members)[1] + 1, labels)
    lists = pa.ListArray.from_arrays(offsets_of(members.sum(axis=1)).astype(np.int32), names)
    # The server puts no comma after a first member that is the empty string.
    return pc.ascii_ltrim(pc.binary_join(lists, ","), ",").take(which)


def _known(names: pa.Array) -> pa.Array:
    if names.null_count:
        raise UnknownLabelError
    return names
