"""Turns PostgreSQL's text into a column's cells. The log and the copy both come through here."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdc_assets.machine.libpq.arrays import decode_arrays
from cdc_assets.machine.libpq.buffers import require
from cdc_assets.machine.libpq.scalars import decode_scalars
from cdc_assets.model.arrays import offsets_and_bytes
from cdc_assets.model.columnar import arrow_type
from cdc_assets.model.errors import InDoubtError
from cdc_assets.model.schema import Column


def decode_column(text: pa.StringArray, column: Column) -> dict[str, pa.Array]:
    """The arrays that `column.cells` names. `text` must be printed with our pinned settings."""
    # Arrow's error quotes the value, which may be one to mask, so ours is not chained to it.
    with suppress(ValueError):
        return _cells(text, column)
    raise InDoubtError(
        "unexpected_value",
        f"Column {column.name} holds a value that is not of type {column.source_type}.",
    )


def _cells(text: pa.StringArray, column: Column) -> dict[str, pa.Array]:
    _check_encoding(text)
    kind = arrow_type(column.type)
    decode = decode_arrays if pa.types.is_list(kind) else decode_scalars
    values, unfit = decode(text, kind)
    if not column.rescuable:
        require(not unfit.any())
        return {column.cell: values}
    rescued = pa.nulls(len(text), pa.string())
    if unfit.any():
        rescued = pc.replace_with_mask(rescued, pa.array(unfit), text.filter(unfit))
    return {column.cell: values, column.rescue: rescued}


def _check_encoding(text: pa.StringArray) -> None:
    """PostgreSQL's text is UTF-8 with no zero byte. Arrow takes that on trust, as does Parquet."""
    _, data = offsets_and_bytes(text)
    # Read as signed, the bytes of plain ASCII are the positive ones.
    if data.view(np.int8).min(initial=1) <= 0:
        text.validate(full=True)
        require(data.all() or not pc.match_substring(text, "\0").true_count)
