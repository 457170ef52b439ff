"""Compares a replica with its source, by a sum of hashes that covers every value of every row."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

from benchmarks.sources import COLUMNS

# pandas would make an object of each decimal and date. A double keeps all 12 digits of a price.
_PLAIN = {"price": pa.float64(), "due": pa.int32()}
_HASHED = pa.schema({field.name: _PLAIN.get(field.name, field.type) for field in COLUMNS})


class WrongReplica(Exception):
    pass


class Digest(NamedTuple):
    rows: int
    hashes: int


def digest(batches: Iterable[pa.RecordBatch]) -> Digest:
    rows = hashes = 0
    for batch in batches:
        frame = batch.cast(COLUMNS).cast(_HASHED).to_pandas(deduplicate_objects=False)
        hashed = pd.util.hash_pandas_object(frame, index=False, categorize=False)
        rows, hashes = rows + len(frame), (hashes + int(hashed.to_numpy().sum())) % 2**64
    return Digest(rows, hashes)


def check(location: Path, version: int, source: Digest) -> None:
    """Checking the version that stopped the clock shows that it did not stop early."""
    query = QueryBuilder().register("replica", DeltaTable(location, version=version))
    result = query.execute(f"SELECT {', '.join(COLUMNS.names)} FROM replica")
    found = digest(pa.RecordBatchReader.from_stream(result))
    if found != source:
        raise WrongReplica(f"Version {version} of {location} has {found}, and its source {source}.")
