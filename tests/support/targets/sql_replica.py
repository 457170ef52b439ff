"""One replica in a SQL target, written and read as Arrow. No source and no Spark take part."""

from collections import Counter

import pyarrow as pa

from cdc_assets.model.columnar import arrow_schema, plain_value, shaped
from cdc_assets.model.plugins import plugin, scheme_of
from cdc_assets.model.schema import Column, Schema, Shape
from cdc_assets.model.target import Diff, Replica, Step
from cdc_assets.targets.sql.exporting import Export
from cdc_assets.targets.sql.rows import Keys, Load

WRITER = "cdc-assets/one/replica/1"


def target_of(config):
    kind = plugin("target", scheme_of(config["url"]))
    return kind(kind.config_model.model_validate(config))


def schema_of(key=(1,), mode="mirror", **types):
    """Ids count from 1. A type that ends in `?` is rescuable."""
    columns = (
        Column(id_, name, kind.removesuffix("?"), "", kind.endswith("?"))
        for id_, (name, kind) in enumerate(types.items(), 1)
    )
    return Schema(tuple(columns), key, shape=Shape(mode)).stored


class SqlReplica:
    def __init__(self, kit, schema, name="t", writer=WRITER):
        self.kit, self.schema, self.writer, self.step = kit, schema, writer, 0
        self.target = target_of(kit.config)
        self.location = self.target.locate(f"{kit.prefix}a", name, name, ())

    @property
    def replica(self):
        return Replica(self.location, self.writer, self.schema)

    def cells(self, rows):
        """From dictionaries by cell, or from tuples with a value for each column."""
        names = [column.cell for column in self.schema.columns]
        rows = [r if isinstance(r, dict) else dict(zip(names, r, strict=True)) for r in rows]
        kinds = self.schema.cells | {"_sequence_num": "bigint", "_delete": "boolean"}
        return pa.Table.from_pylist(rows, arrow_schema(kinds))

    def write(self, rows, method="overwrite", kind=None, number=None, base=None):
        kind = kind or ("copy" if method == "overwrite" else "merge")
        step = Step(number or self.step + 1, kind, 0, 0, 1)
        writing = self.target.writing(self.replica, Diff(None, method, base), step)
        cells = self.cells(rows)
        # In two pieces, the second of which starts within its buffers.
        pieces = [piece for piece in (cells[:1], cells[1:]) if len(piece)]
        load = Load(writing.table, len(cells), lambda: pieces)
        with self.target.session() as session:
            session.require_ledger(writing.table.name)
            with session.staged(load) as staged:
                version = writing.land(session, load, staged)
        self.step = max(self.step, version)
        return version

    def export(self, among=None):
        """The export, once it has been read, and its rows."""
        table = self.target.table_of(self.replica)
        keys = among and Keys(table, len(among), lambda: [self.cells(among)])
        with self.target.session() as session:
            export = Export(session, table, keys)
            return export, sum(map(self._counted, export), Counter())

    def inspect(self):
        return self.target.inspect(self.location, self.writer, self.step)

    def assert_holds(self, rows, among=None):
        assert self.export(among)[1] == self._counted(self.cells(rows))

    def _counted(self, cells):
        columns = shaped(cells, arrow_schema(self.schema.cells)).columns
        return Counter(repr([plain_value(c[n]) for c in columns]) for n in range(len(cells)))
