"""Reads one chunk, here or in a Spark task. Workers import this module, so it must stay light."""

import json
import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING

import pyarrow as pa

from cdc_assets.changes.direct.treatments import Projection
from cdc_assets.model.errors import CdcError, InDoubtError, TransientError, stopped
from cdc_assets.model.source import ChunkReader, Watermark
from cdc_assets.staging.files import Staging, count_rescued

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_ERRORS = {kind.__name__: kind for kind in (CdcError, InDoubtError, TransientError)}
# A server drops a client that stops reading for long.
_LONGEST_SLEEP = 300.0


@dataclass
class Tally:
    rows: int = 0
    rescued: int = 0
    size: int = 0
    watermark: Watermark | None = None
    path: str = ""
    """Where the rows are, which for a Spark task is not the path that it was given."""


@dataclass(frozen=True)
class Pace:
    """Slows a chunk that is far larger than planned, such as a whole table with no key."""

    free_rows: int
    rows_per_second: float


@dataclass(frozen=True)
class ChunkTask:
    reader: ChunkReader
    staging: Staging
    path: str
    projection: Projection
    pace: Pace | None = None

    def run(self, stopping: threading.Event) -> Tally:
        tally = Tally(path=self.path)
        self.staging.write(self.path, self._counted(tally, stopping))
        return tally

    def run_on(self, spark: "SparkSession") -> Tally:
        def task(_: object) -> Iterator[pa.RecordBatch]:
            yield pa.record_batch({"outcome": [json.dumps(self._outcome())]})

        [row] = spark.range(0, 1, 1, 1).mapInArrow(task, "outcome string").collect()
        outcome = json.loads(row.outcome)
        if kind := outcome.pop("error", None):
            raise _ERRORS.get(kind, CdcError)(**outcome)
        if point := outcome["watermark"]:
            outcome["watermark"] = Watermark(point["horizon"], tuple(point["unseen"]))
        return Tally(**outcome)

    def _outcome(self) -> dict[str, object]:
        # Spark tries a lost task again, while the first try may still write, or remove, its file.
        path = f"{self.path.removesuffix('.parquet')}-{uuid.uuid4().hex[:12]}.parquet"
        try:
            return asdict(replace(self, path=path).run(threading.Event()))
        except CdcError as error:
            # As data, so that it keeps its kind and remedy instead of becoming a stack trace.
            return {"error": type(error).__name__} | asdict(error.problem)

    def _counted(self, tally: Tally, stopping: threading.Event) -> Iterator[pa.Table]:
        began = time.monotonic()
        for piece in self.reader():
            if isinstance(piece, Watermark):
                tally.watermark = piece
                continue
            piece = self.projection.rows(piece)
            tally.rows += len(piece)
            tally.size += piece.nbytes
            tally.rescued += count_rescued(piece, self.projection.schema)
            yield piece
            due = began
            if self.pace:
                due += (tally.rows - self.pace.free_rows) / self.pace.rows_per_second
            if stopping.wait(min(max(0.0, due - time.monotonic()), _LONGEST_SLEEP)):
                raise stopped()
