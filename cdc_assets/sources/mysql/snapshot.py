"""Plans and reads copies. MySQL cannot share a view among sessions, so each chunk has its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

from pydantic import TypeAdapter

from cdc_assets.model.config import TablesConfig
from cdc_assets.model.schema import Json
from cdc_assets.model.source import SOMETIME, ChunkReader, CopyRequest
from cdc_assets.sources.mysql.connection import Connection, Server, close, translated
from cdc_assets.sources.mysql.copy.chunk import SCAN_SECONDS, RangesReader, altered, doubting
from cdc_assets.sources.mysql.copy.plan import Chunk, plan_chunks
from cdc_assets.sources.mysql.copy.watch import giving_way
from cdc_assets.sources.mysql.definition import Field, Table
from cdc_assets.sources.mysql.types import column_of

_TABLE = TypeAdapter(Table)


class MySqlSnapshot:
    watermark = SOMETIME

    def __init__(self, server: Server, tables: TablesConfig) -> None:
        self._server = server
        self._tables = tables
        self._connection: Connection | None = None

    def plan(self, request: CopyRequest) -> list[Json]:
        table, _ = _described(request)
        chunk_by = self._tables.options_of(*table.name).chunk_by
        connection = self._connection = self._connection or self._server.connect(SCAN_SECONDS)
        try:
            with translated(), doubting(), giving_way(self._server, table, [connection]):
                return [asdict(c) for c in plan_chunks(connection, table, request, chunk_by)]
        except BaseException:
            # So that one table's failure is not the next one's too.
            self.close()
            raise

    def reader(self, request: CopyRequest, chunk: Json) -> ChunkReader:
        table, fields = _described(request)
        ranges = Chunk(**chunk)
        conditions, exact = tuple(ranges.conditions(table)), not request.schema.key
        return RangesReader(self._server, table, fields, conditions, ranges.index, exact)

    def close(self) -> None:
        if self._connection:
            close(self._connection)
            self._connection = None


def _described(request: CopyRequest) -> tuple[Table, tuple[Field, ...]]:
    """The table as it is now, and its field for each column of the schema."""
    if request.memory is None:
        raise altered()
    table = _TABLE.validate_python(request.memory)
    present = {field.id: field for field in table.definition.visible}
    for column in request.schema.columns:
        if column.id not in present or column_of(present[column.id]) != column:
            raise altered()
    return table, tuple(present[column.id] for column in request.schema.columns)


@contextmanager
def open_snapshot(server: Server, tables: TablesConfig) -> Iterator[MySqlSnapshot]:
    """It holds no transaction and no lock."""
    snapshot = MySqlSnapshot(server, tables)
    try:
        yield snapshot
    finally:
        snapshot.close()
