"""Rows go in by COPY from Parquet files in S3, and come out through a cursor.

UNLOAD has no one format that is exact for both floats and bytes.
"""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from redshift_connector.core import Connection

from cdc_assets.machine.places import Place
from cdc_assets.model.errors import CdcError, TransientError
from cdc_assets.targets.redshift.catalogue import RedshiftCatalogue
from cdc_assets.targets.redshift.cluster import Cluster
from cdc_assets.targets.sql.dialect import Dialect
from cdc_assets.targets.sql.names import Name, digest
from cdc_assets.targets.sql.rows import Keys, Load
from cdc_assets.targets.sql.table import Field, Table, arrow_schema_of
from cdc_assets.targets.sql.transfer import PIECE_BYTES

BINARY = "binary varying(16777216)"

_SUPER = "super"
_PIECES_A_FILE = 32
# A cluster of one node gives no more at a time.
_MOST_FETCHED = 1000


class RedshiftSession(RedshiftCatalogue):
    json_to_text = "JSON_SERIALIZE_TO_VARBYTE"

    def __init__(
        self, dialect: Dialect, cluster: Cluster, connection: Connection, folder: Place, role: str
    ) -> None:
        super().__init__(dialect, cluster, connection)
        self._folder = folder
        self._role = role if role == "default" else f"'{role}'"

    @contextmanager
    def staged(self, rows: Load | Keys) -> Iterator[Name | None]:
        if not rows.size:
            yield None
            return
        name = Name("", self.load_prefix(rows.table.name) + uuid.uuid4().hex[:16])
        # COPY would take JSON text for a string, of which SUPER holds only a short one.
        fields = tuple(
            Field(f.name, BINARY, pa.binary()) if f.type == _SUPER else f for f in rows.fields
        )
        self.run(
            f"CREATE TEMPORARY TABLE {self.full(name)} ({', '.join(map(self.declared, fields))})"
        )
        try:
            self.load(name, fields, rows)
            if self.query(f"SELECT count(*) FROM {self.full(name)}")[0][0] != rows.size:
                raise TransientError(
                    "load_incomplete",
                    f"Redshift did not load all the rows that were written to {self._folder}.",
                    "It is tried again. If this repeats, stop whatever removes files there.",
                )
            yield name
        finally:
            with suppress(CdcError):
                self.drop(name)

    def load(self, name: Name, fields: tuple[Field, ...], pieces: Iterable[pa.Table]) -> None:
        # COPY goes by position, so no user's name need be fit for Parquet.
        schema = pa.schema((f"c{number}", field.arrow) for number, field in enumerate(fields))
        cast = (piece.rename_columns(schema.names).cast(schema) for piece in pieces)
        folder = self._loads / name.table
        try:
            for number, first in enumerate(cast):
                with (
                    (folder / f"part-{number}.parquet").created() as sink,
                    pq.ParquetWriter(sink, schema, store_schema=False) as writer,
                ):
                    for piece in chain([first], islice(cast, _PIECES_A_FILE - 1)):
                        writer.write_table(piece)
            source = f"FROM '{folder}/part-' IAM_ROLE {self._role} FORMAT AS PARQUET"
            self.run(f"COPY {self.full(name)} {source}")
        finally:
            with suppress(CdcError):
                self._remove(folder)

    def sweep(self, name: Name) -> None:
        for folder in self._loads.folders():
            if folder.startswith(self.load_prefix(name)):
                self._remove(self._loads / folder)

    def unload(self, sql: str, fields: tuple[Field, ...]) -> Iterator[pa.Table]:
        cursor, count = f"export_{uuid.uuid4().hex}", 16
        self.run(f"DECLARE {cursor} CURSOR FOR {sql}")
        while rows := self.query(f"FETCH FORWARD {count} FROM {cursor}"):
            columns = list(map(_column, zip(*rows, strict=True), fields))
            piece = pa.Table.from_arrays(columns, schema=arrow_schema_of(fields))
            count = max(1, min(_MOST_FETCHED, PIECE_BYTES * len(rows) // (piece.nbytes + 1)))
            yield piece
        self.run(f"CLOSE {cursor}")

    def held(self, table: Table) -> str:
        return self.full(table.name)

    def removal(self, table: Table, staged: Name, condition: str) -> str:
        # The table takes no alias, so the load's must not be its name.
        if table.name.table == "given":
            exists = f"EXISTS (SELECT 1 FROM {self.full(staged)} AS given WHERE {condition})"
            return f"DELETE FROM {self.held(table)} WHERE {exists}"
        return f"DELETE FROM {self.held(table)} USING {self.full(staged)} given WHERE {condition}"

    def added(self, field: Field) -> str:
        value = f"given.{self.quote(field.name)}"
        return f"JSON_PARSE({value})" if field.type == _SUPER else value

    def selected(self, field: Field) -> str:
        value = super().selected(field)
        return f"CAST({value} AS varchar)" if _is_printed(field) else value

    @property
    def _loads(self) -> Place:
        return self._folder / digest(self.dialect.root, length=16)

    def _remove(self, folder: Place) -> None:
        folder.remove(file.path for file in folder.files())


def _is_printed(field: Field) -> bool:
    """The client would move an old date to the Julian calendar, and clamp a distant one."""
    return bool(pa.types.is_temporal(field.arrow) or pa.types.is_decimal(field.arrow))


def _column(values: Sequence[Any], field: Field) -> pa.Array:
    if field.type in (BINARY, _SUPER):
        held = [None if value is None else bytes.fromhex(value) for value in values]
        return pa.array(held, pa.binary()).cast(field.arrow)
    return pa.array(values, pa.string() if _is_printed(field) else field.arrow).cast(field.arrow)
