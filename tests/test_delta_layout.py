"""`partition_by`, `cluster_by` and column mapping. deltalake judges what Spark has written."""

from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable, QueryBuilder

from cdc_assets.changes.conform import conform
from cdc_assets.model.columnar import arrow_schema
from cdc_assets.model.errors import CdcError
from cdc_assets.model.schema import Column, Fill, Origin, Schema, Shape
from cdc_assets.model.target import Diff, Part, Step, UnsuitedError
from cdc_assets.replicator.frames import no_rows
from cdc_assets.spark.sql import quote
from tests.support.delta_tables import replica_of, step, target_at, tend

slow = pytest.mark.slow

ID = Column(1, "id", "bigint", "")
REGION = Column(2, "the region", "string", "")
PRICE = Column(3, "unit price", "int", "", rescuable=True)
PLAIN = Schema((ID, REGION, PRICE), (1,))


class Table:
    """A row is given as its cells, and then `_delete`."""

    def __init__(self, spark, folder, schema=PLAIN, **options):
        self.spark, self.folder, self.number, self.version = spark, folder, 0, None
        self.switch(**options)
        self.replica = replica_of(self.target, "t", schema)

    def switch(self, **options):
        self.target = target_at(self.folder, delta=options)

    def write(self, method, *rows):
        kinds = self.replica.schema.cells | {"_delete": "boolean", "_sequence_num": "bigint"}
        named = [dict(zip(kinds, row, strict=False)) for row in rows]
        given = [{"_delete": False, "_sequence_num": 0} | row for row in named]
        frame = self.spark.createDataFrame(pa.Table.from_pylist(given, arrow_schema(kinds)))
        self._commit(Diff(frame.coalesce(1), method), "merge")

    def reshape(self, new, method="overwrite"):
        old = self.replica.schema
        held = self.target.read(self.spark, self.replica, self.version)
        rows = conform(held, old, new) if method == "overwrite" else no_rows(self.spark, new)
        self.replica = replace(self.replica, schema=new)
        self._commit(Diff(rows, method, former=old), "reshape")

    def _commit(self, diff, kind):
        self.number, since = self.number + 1, self.version
        self.version = self.target.write(self.replica, diff, Step(self.number, kind, 0, 0, 1))
        for version in (since, self.version):
            written = self.target.inspect(self.replica.location, self.replica.writer, version)
            assert written.step == self.number
            assert not written.incomplete
            assert not written.disturbed

    def tend(self):
        tend(self.spark, self.target, self.replica, self.version)
        written = self.target.inspect(self.replica.location, self.replica.writer, self.version)
        assert not written.disturbed
        self.version = written.version

    @property
    def delta(self):
        return DeltaTable(self.replica.location)

    @property
    def rows(self):
        read = self.target.read(self.spark, self.replica, self.version).drop("_sequence_num")
        return sorted((tuple(row.values()) for row in read.toArrow().to_pylist()), key=repr)

    @property
    def seen(self):
        """As another reader has it."""
        found = QueryBuilder().register("t", self.delta).execute("SELECT * FROM t").read_all()
        rows = pa.table(found).drop_columns("_sequence_num").to_pylist()
        return sorted(rows, key=lambda row: row["id"])

    @property
    def files(self):
        return {path.name for path in Path(self.replica.location).glob("**/part-*.parquet")}

    @property
    def clustered_by(self):
        detail = self.spark.sql(f"DESCRIBE DETAIL delta.{quote(self.replica.location)}")
        return detail.first().clusteringColumns


def shaped(schema=PLAIN, **shape):
    return replace(schema, shape=Shape(**shape))


def with_columns(schema, *columns):
    return replace(schema, columns=columns)


@slow
@pytest.mark.parametrize("mapped", [False, True])
def test_partition_values_stay_exact_through_merges_upkeep_and_a_move(spark, tmp_path, mapped):
    kinds = ["string", "date", "timestamp", "timestamp_ntz", "decimal(38,10)", "boolean", "int"]
    columns = [Column(n, f"p.`{n}", kind, "") for n, kind in enumerate(kinds, 2)]
    schema = shaped(Schema((ID, *columns), (1,)), partition_by=tuple(c.id for c in columns))
    texts = ["null", " ", "a/b=c", "007", "%41", "\x00\n", "..", "é😀" * 300, "2020-01-01"]
    moments = [datetime.min, datetime.max, datetime(1582, 10, 10, 0, 0, 0, 1)]
    rows = [(0, *[None] * len(kinds))] + [
        (n, text, at.date(), at.replace(tzinfo=UTC), at, Decimal(f"-{n}e-10"), n > 2, -n)
        for n, (text, at) in enumerate(zip(texts, moments * 3, strict=True), 1)
    ]
    table = Table(spark, tmp_path, schema, column_mapping=mapped)
    table.write("overwrite", *rows[:5])
    table.write("by_key", *rows[5:], (1, *rows[0][1:]), (2, "", *rows[0][2:], True))
    table.write("by_group", (*rows[5], True), (*rows[0], True), rows[2])
    table.tend()
    aside = table.target.aside(table.replica.location, "1")
    table.target.move(table.replica.location, aside)
    table.replica = replace(table.replica, location=aside)

    expected = [(1, *rows[0][1:]), *rows[2:5], *rows[6:]]
    assert table.delta.metadata().partition_columns == [column.name for column in columns]
    assert table.rows == expected
    assert [tuple(row.values())[:-1] for row in table.seen] == expected
    assert len(table.files) == len(expected)


@slow
def test_value_that_a_partition_would_lose_fails_the_step(spark, tmp_path):
    table = Table(spark, tmp_path, shaped(partition_by=(2,)))
    with pytest.raises(CdcError, match="the region holds an empty string"):
        table.write("overwrite", (1, ""))
    table.write("overwrite", (1, "eu"))
    for method, value in [("by_key", ""), ("append", "__HIVE_DEFAULT_PARTITION__")]:
        with pytest.raises(CdcError, match="the region holds an empty string"):
            table.write(method, (1, value))
    assert table.delta.version() == table.version


@pytest.mark.parametrize(
    ("kind", "shape"),
    [
        ("double", {"partition_by": (2,)}),
        ("binary", {"partition_by": (2,)}),
        ("array<int>", {"partition_by": (2,)}),
        ("boolean", {"cluster_by": (2,)}),
        ("int", {"cluster_by": (1, 2, 3, 4, 5)}),
    ],
)
def test_unfit_columns_are_refused_before_anything_is_written(tmp_path, kind, shape):
    target = target_at(tmp_path)
    columns = (ID, *(Column(n, f"x{n}", kind, "") for n in range(2, 6)))
    replica = replica_of(target, "t", shaped(Schema(columns, (1,)), **shape))
    with pytest.raises(CdcError, match=r"x2.* of the type|at most 4"):
        target.write(replica, Diff(None, "overwrite"), step(1))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("shape", "options"),
    [({"partition_by": (2,)}, {}), ({"cluster_by": (2,)}, {}), ({}, {"column_mapping": True})],
)
def test_arrow_leaves_these_tables_to_spark(tmp_path, shape, options):
    plain, target = target_at(tmp_path), target_at(tmp_path, delta=options)
    replica, parts = replica_of(target, "t", shaped(**shape)), [Part(None, [])]
    with pytest.raises(UnsuitedError):
        target.write_parts(replica, parts, Step(1, "copy", 0, 0, 1))
    plain.write_parts(replace(replica, schema=PLAIN), parts, Step(1, "copy", 0, 0, 1))
    with pytest.raises(UnsuitedError):
        target.write_parts(replica, parts, step(2))


@slow
def test_layout_can_be_changed_later_and_old_versions_stay_readable(spark, tmp_path):
    table = Table(spark, tmp_path)
    table.write("overwrite", (1, "eu", 5), (2, None, None, "NaN"))
    first, rows = (table.replica, table.version), table.rows
    table.reshape(shaped(cluster_by=(3, 2)), "append")
    assert table.clustered_by == ["unit_price", "the_region"]
    table.reshape(shaped(partition_by=(2,)))
    assert (table.clustered_by, table.delta.metadata().partition_columns) == ([], ["the_region"])
    for method in ("append", "by_key"):
        table.write(method, (3, "eu", 1, None, method == "by_key"))
    table.target.compact(spark, table.replica)
    renamed = with_columns(PLAIN, ID, replace(REGION, name="area"), PRICE)
    table.reshape(shaped(renamed, partition_by=(2,)))
    assert table.delta.metadata().partition_columns == ["area"]
    table.reshape(shaped(renamed, cluster_by=(2,)))
    assert (table.clustered_by, table.delta.metadata().partition_columns) == (["area"], [])
    table.reshape(shaped(cluster_by=(2,)))
    assert table.clustered_by == ["the_region"]
    table.reshape(PLAIN, "append")
    assert (table.clustered_by, table.rows) == ([], rows)
    assert table.target.read(spark, *first).count() == 2


@slow
def test_upkeep_clusters_by_a_late_column_and_then_leaves_the_table_alone(spark, tmp_path):
    columns = (ID, *(Column(n, f"x.`{n}", "int", "") for n in range(2, 41)))
    table = Table(spark, tmp_path, shaped(Schema(columns, (1,)), cluster_by=(40,)))
    table.write("overwrite", (1,) * 40)
    table.write("by_key", (2,) * 40)
    table.tend()
    assert table.rows == [(1,) * 40, (2,) * 40]
    commit = Path(table.replica.location, f"_delta_log/{table.version:020}.json").read_text()
    assert '"clusteringProvider":"liquid"' in commit
    version = table.version
    table.tend()
    assert table.version == version
    table.reshape(Schema(columns[:2], (1,)))
    assert (table.clustered_by, table.rows) == ([], [(1, 1), (2, 2)])


@slow
@pytest.mark.parametrize("shape", [{"partition_by": (2,)}, {"cluster_by": (2,)}], ids=str)
def test_mapping_renames_drops_and_adds_in_one_commit_with_no_rewrite(spark, tmp_path, shape):
    table = Table(spark, tmp_path, shaped(**shape), column_mapping=True)
    table.write("overwrite", (1, "eu", 5), (2, "us", 6))
    assert table.seen[0] == {"id": 1, "the region": "eu", "unit price": 5, "_rescued": None}
    files, version = table.files, table.delta.version()
    # The new column takes the dropped one's name, and must not get its values.
    again = Column(4, "unit price", "int", "")
    new = shaped(with_columns(PLAIN, ID, replace(REGION, name="a, (b)"), again), **shape)
    table.reshape(new)
    assert (table.files, table.delta.version()) == (files, version + 1)
    table.write("by_key", (2, "asia", 7))
    assert table.rows == [(1, "eu", None), (2, "asia", 7)]
    assert table.seen[0] == {"id": 1, "a, (b)": "eu", "unit price": None, "_rescued": None}


@slow
def test_mapping_keeps_odd_names_as_they_are(spark, tmp_path):
    names = ["a b", "a_b", "k.e`y", "it's", "${x}", "*", "a,;{}()=\n\t", " ", "größe"]
    columns = [Column(n, name, "int", "") for n, name in enumerate(names, 2)]
    table = Table(spark, tmp_path, Schema((ID, *columns), (1, 2)), column_mapping=True)
    table.write("overwrite", (1,) * 10)
    table.write("by_key", (1, 1, *[2] * 8))
    assert table.rows == [(1, 1, *[2] * 8)]
    assert [field.name for field in table.delta.schema().fields][1:-2] == names


@slow
def test_mapping_rewrites_where_the_old_files_would_be_wrong(spark, tmp_path):
    table = Table(spark, tmp_path, column_mapping=True)
    table.write("overwrite", (1, "secret", None, "NaN"))
    cost, filled = replace(PRICE, name="cost"), Column(4, "n", "int", "", fill=Fill(3))
    table.reshape(with_columns(PLAIN, ID, REGION, cost))
    assert table.seen[0]["_rescued"] == [("cost", "NaN")]
    table.reshape(with_columns(PLAIN, ID, REGION, cost, filled))
    files = table.files
    table.reshape(replace(with_columns(PLAIN, ID, cost, filled), origin=Origin(PLAIN)))
    table.tend()
    assert not files & table.files, "an excluded column leaves the files"
    assert table.rows == [(1, None, "NaN", 3)]


@slow
def test_replica_follows_a_switch_of_mapping_at_its_next_step(spark, tmp_path):
    table = Table(spark, tmp_path)
    table.write("overwrite", (1, "eu", None, "NaN"), (2, "us", 6), (3, "us", 7))
    table.switch(column_mapping=True)
    assert len(table.rows) == 3
    table.write("by_key", (2, None, None, None, True), (3, "asia", 8))
    assert table.seen == [
        {"id": 1, "the region": "eu", "unit price": None, "_rescued": [("unit price", "NaN")]},
        {"id": 3, "the region": "asia", "unit price": 8, "_rescued": None},
    ]
    table.switch(column_mapping=False)
    table.reshape(with_columns(PLAIN, *PLAIN.columns, Column(4, "a b", "int", "")), "append")
    assert list(table.seen[0]) == ["id", "the_region", "unit_price", "a_b", "_rescued"]
    assert table.rows == [(1, "eu", None, "NaN", None), (3, "asia", 8, None, None)]


@slow
@pytest.mark.parametrize("switched", [False, True])
def test_group_delete_spares_the_rows_that_have_ended(spark, tmp_path, switched):
    table = Table(spark, tmp_path, shaped(with_columns(PLAIN, ID, REGION), mode="history").stored)
    one, two = (datetime(year, 1, 1, tzinfo=UTC) for year in (2001, 2002))
    table.write("overwrite", (1, "old", one, two), (1, "now", two), (2, "other", one))
    table.switch(column_mapping=switched)
    table.write("by_group", (1, None, None, None, True), (1, "next", two))
    assert table.rows == [(1, "next", two, None), (1, "old", one, two), (2, "other", one, None)]


@slow
@pytest.mark.parametrize("vectors", [False, True])
def test_deletion_vectors_decide_whether_a_delete_rewrites_its_file(spark, tmp_path, vectors):
    table = Table(spark, tmp_path, deletion_vectors=vectors)
    table.write("overwrite", (1,), (2,))
    files = table.files
    table.write("by_key", (1, None, None, None, True))
    assert bool(list(tmp_path.glob("**/deletion_vector*"))) == vectors
    assert (files <= {Path(uri).name for uri in table.delta.file_uris()}) == vectors
    assert [row["id"] for row in table.seen] == [2]
