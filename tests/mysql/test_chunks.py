"""Plans and reads chunks without Spark. The server's own SELECT is the judge."""

import json
import pickle
import struct
import threading
import uuid
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from pydantic import TypeAdapter

from cdc_assets.machine.mysql import ThrowawayMySql
from cdc_assets.model.columnar import arrow_type
from cdc_assets.model.config import TablesConfig
from cdc_assets.model.errors import CdcError, InDoubtError, TransientError
from cdc_assets.model.schema import ForeignKey, Schema
from cdc_assets.model.source import CopyRequest, Watermark
from cdc_assets.sources.mysql import visibility
from cdc_assets.sources.mysql.binlogs import log_end, place
from cdc_assets.sources.mysql.catalogue.definitions import read_definitions
from cdc_assets.sources.mysql.config import MySqlConfig
from cdc_assets.sources.mysql.connection import Server, is_mariadb, rows
from cdc_assets.sources.mysql.copy import point, result_set
from cdc_assets.sources.mysql.definition import Table
from cdc_assets.sources.mysql.snapshot import open_snapshot
from cdc_assets.sources.mysql.types import column_of
from cdc_assets.sources.mysql.visibility import settle
from tests.support.patience import eventually


class Bench:
    """A database with a table `t`, and a copy of it."""

    def __init__(self, machine, database, admin):
        self.machine, self.database, self.admin = machine, database, admin
        self.server = self.root = Server.of(MySqlConfig(url=machine.url(database)))
        self.mariadb = is_mariadb(admin)
        self.tables = TablesConfig()

    def sql(self, *statements):
        return [rows(self.admin, statement) for statement in statements][-1]

    def fill(self, columns, values, options=""):
        self.sql(f"CREATE TABLE t ({columns}) {options}")
        self.sql("INSERT IGNORE INTO t VALUES " + ", ".join(f"({value})" for value in values))

    @contextmanager
    def session(self):
        with self.root.session() as connection:
            connection.select_db(self.database)
            yield connection

    def as_user(self, everywhere="REPLICATION CLIENT", here="SELECT"):
        user = f"u{uuid.uuid4().hex[:8]}"
        self.sql(f"CREATE USER {user}", f"GRANT {everywhere} ON *.* TO {user}")
        self.sql(f"GRANT {here} ON {self.database}.* TO {user}")
        self.server = Server.of(MySqlConfig(url=self.machine.url(self.database, user)))

    def chunk_by(self, column):
        self.tables = TablesConfig(options={"*.t": {"chunk_by": column}})

    def request(self, chunk_rows=1000, name="t"):
        [(name, definition)] = read_definitions(self.admin, [(self.database, name)]).items()
        schema = Schema(tuple(map(column_of, definition.visible)), definition.key_ids)
        memory = TypeAdapter(Table).dump_python(Table("id", name, definition), mode="json")
        return CopyRequest("id", schema, chunk_rows, memory=memory | {"more": 1})

    def plan(self, request):
        with open_snapshot(self.server, self.tables) as snapshot:
            return json.loads(json.dumps(snapshot.plan(request)))

    def reader(self, request, chunk):
        with open_snapshot(self.server, self.tables) as snapshot:
            return pickle.loads(pickle.dumps(snapshot.reader(request, chunk)))

    def whole(self, request):
        [chunk] = self.plan(request)
        return self.reader(request, chunk)()

    def numbers(self, request, chunks):
        """For each chunk, the values of the first column."""
        return [first_column(self.reader(request, chunk)()) for chunk in chunks]

    def assert_covers(self, numbers):
        assert Counter(n for part in numbers for n in part) == Counter(
            n for (n,) in self.sql("SELECT n FROM t")
        )


def first_column(pieces):
    return [n for piece in pieces if isinstance(piece, pa.Table) for n in piece[0].to_pylist()]


@contextmanager
def bench_on(machine):
    database = f"copy_{uuid.uuid4().hex[:8]}"
    with Server.of(MySqlConfig(url=machine.url())).session() as admin:
        rows(admin, f"CREATE DATABASE {database}")
        admin.select_db(database)
        yield Bench(machine, database, admin)
        rows(admin, f"DROP DATABASE {database}")


@pytest.fixture
def bench(mysql_server):
    with bench_on(mysql_server) as made:
        yield made


@contextmanager
def in_background(work):
    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield
    finally:
        thread.join()


def quoted(*texts):
    return [f"'{text}'" for text in texts]


def single(number):
    return struct.unpack("f", struct.pack("f", number))[0]


VALUES = {
    "tinyint": {"-128": -128},
    "int zerofill": {"42": 42, "0": 0, "4294967295": 2**32 - 1},
    "bigint": {"-9223372036854775808": -(2**63)},
    "bigint unsigned zerofill": {"18446744073709551615": Decimal(2**64 - 1), "1": Decimal(1)},
    "year": {"0": 0, "2155": 2155},
    "bit(1)": {"1": 1},
    "bit(64)": {"18446744073709551615": Decimal(2**64 - 1)},
    "float": {"1.2345678": single(1.2345678), "1e-45": single(1e-45), "-1e-60": -0.0, "0": 0.0},
    "float(7,3) zerofill": {"1234.567": single(1234.567)},
    "double": {
        repr(v): v for v in (5e-324, -1.7976931348623157e308, -1.2345678901234568e-15, 0.1 + 0.2)
    },
    "decimal(30,30)": {"-0." + "9" * 30: Decimal("-0." + "9" * 30)},
    "decimal(38,2) zerofill": {"1.5": Decimal("1.50")},
    "decimal(65,3) zerofill": {"10.5": "10.500", "0": "0.000"},
    "decimal(40,0) zerofill": {"0": "0", "100": "100"},
    "time(2)": {"'-838:59:59'": "-838:59:59.00", "'-0:0:0.5'": "-00:00:00.50"},
    "char(5)": {"'a  '": "a", "''": ""},
    "varchar(300)": {"REPEAT('é', 300)": "é" * 300, "'😀 '": "😀 ", "REPEAT('x', 251)": "x" * 251},
    "text charset latin1": {"X'80E9'": "€é"},
    "varchar(5) charset utf16": {"'😀'": "😀"},
    "enum('b','é')": {"2": "é", "'neither'": ""},
    "set('b','a')": {"3": "b,a", "0": ""},
    "json": {"'[1, \"é\"]'": '[1, "é"]'},
    "binary(3)": {"X'FB'": b"\xfb\0\0"},
    "mediumblob": {"REPEAT(X'FE', 70000)": b"\xfe" * 70000, "''": b""},
    "point": {"POINT(1, 2)": struct.pack("<IBIdd", 0, 1, 1, 1, 2)},
    "date": {
        "'0001-01-01'": date(1, 1, 1),
        "'2000-02-29'": date(2000, 2, 29),
        **{f"'{v}'": (v,) for v in ("0000-00-00", "1900-02-29", "2020-00-01", "0000-01-01")},
    },
    "datetime(3)": {
        "'9999-12-31 23:59:59.999'": datetime(9999, 12, 31, 23, 59, 59, 999000),
        "'2021-04-31 01:02:03'": ("2021-04-31 01:02:03.000",),
    },
    "timestamp(6) null": {
        "'1970-01-01 00:00:01.000001'": datetime(1970, 1, 1, 0, 0, 1, 1, UTC),
        "0": ("0000-00-00 00:00:00.000000",),
    },
}
MARIADB_VALUES = {
    "uuid": {f"'{v}'": v for v in ["123e4567-e89b-12d3-a456-426614174000"]},
    "inet6": {"'::FFFF:1.2.3.4'": "::ffff:1.2.3.4"},
    "inet4": {"'1.2.3.4'": "1.2.3.4"},
    "varchar(3) charset ucs2": {"X'D800'": "\ufffd" * 3},
}


def test_every_type_has_its_exact_value(bench):
    """A tuple stands for a rescued text."""
    cases = VALUES | (MARIADB_VALUES if bench.mariadb else {})
    height = max(map(len, cases.values())) + 1
    written = zip(*([*c, *["NULL"] * (height - len(c))] for c in cases.values()), strict=True)
    columns = ", ".join(f"v{number} {kind}" for number, kind in enumerate(cases))
    bench.fill(
        f"n int PRIMARY KEY, {columns}", [", ".join((str(n), *r)) for n, r in enumerate(written)]
    )
    request = bench.request()
    [piece] = bench.whole(request)
    piece.validate(full=True)
    assert piece.schema == pa.schema({n: arrow_type(t) for n, t in request.schema.cells.items()})
    for column, (kind, values) in zip(request.schema.columns[1:], cases.items(), strict=True):
        found = piece[column.cell].to_pylist()
        for n, text in enumerate(piece[column.rescue].to_pylist() if column.rescuable else ()):
            if text is not None:
                assert found[n] is None
                found[n] = (text,)
        expected = [*values.values(), *[None] * (height - len(values))]
        assert found == expected, kind
        assert "float" not in kind or repr(found) == repr(expected)


def test_odd_names_and_invisible_and_generated_columns(bench):
    bench.sql(
        "CREATE TABLE `a``%s.é` (`%s``` int PRIMARY KEY, i int DEFAULT 7 INVISIBLE,"
        " g int AS (i + 1))",
        "INSERT INTO `a``%s.é` (`%s```) VALUES (1), (2)",
    )
    request = bench.request(1, "a`%s.é")
    pieces = [p for chunk in bench.plan(request) for p in bench.reader(request, chunk)()]
    assert [p.to_pylist() for p in pieces] == [[{"c1": n, "c2": 7, "c3": 8}] for n in (1, 2)]


def test_rows_that_span_packets(bench):
    # With its length in front, the second is exactly one full packet, so an empty one follows.
    sizes = [5, 2**24 - 1 - 4 - 2, 2**24, 3]
    bench.sql("CREATE TABLE t (v longblob, n int PRIMARY KEY)")
    for n, size in enumerate(sizes):
        half = f"REPEAT(X'FE', {size // 2}), REPEAT(X'FF', {size - size // 2})"
        bench.sql(f"INSERT INTO t VALUES (CONCAT({half}), {n})")
    expected = [b"\xfe" * (size // 2) + b"\xff" * (size - size // 2) for size in sizes]
    assert [
        v == e for v, e in zip(first_column(bench.whole(bench.request())), expected, strict=True)
    ] == [True] * 4


def test_pieces_are_bounded_and_a_late_error_is_raised(bench, monkeypatch):
    monkeypatch.setattr(result_set, "PIECE_BYTES", 1000)
    bench.fill("n int PRIMARY KEY, v text", [f"{n}, REPEAT('x', 5000)" for n in range(300)])
    pieces = list(bench.whole(bench.request()))
    assert len(pieces) > 4
    assert first_column(pieces) == list(range(300))
    failing = "SELECT v, IF(n < 200, 1, (SELECT n FROM t i WHERE i.n <= t.n)) FROM t"
    with pytest.raises(TransientError, match="1242"), bench.session() as connection:
        list(result_set.read_blocks(connection, failing))


WORDS = quoted("", " ", "a", "A", "a ", "a\t", "á", "b", "ß", "ss", "ch", "Z", "\\'", "\\\\", "\\0")
DAYS = quoted("0000-00-00", "0000-01-01", "2020-00-00", "2020-02-00", "2020-02-31", "2020-03-01")
KEYS = {
    "bigint": [-(2**63), -1, 0, 1, 2, 3, 2**53 + 1, 2**53 + 2, 2**63 - 1],
    "bigint unsigned zerofill": [0, 8, 2**63, 2**64 - 2, 2**64 - 1],
    "decimal(65,30)": ["-1", "0", *(f"{'9' * 35}.{'0' * 29}{n}" for n in range(3))],
    "float": ["-1e30", "0", "0.1", "1.0000001", "1.0000002", "3e38"],
    "double(10,3)": ["-0.001", "0.1", "0.101", "1.001", "7"],
    "bit(64)": [0, 1, 48, 2**63, 2**64 - 2, 2**64 - 1],
    "year": [0, 1901, 2000, 2001, 2155],
    "enum('z','a','3','m')": ["'neither'", 1, 2, 3, 4],
    "set('z','a','m')": list(range(8)),
    "date": DAYS,
    "datetime(6)": [*DAYS, *quoted("2020-03-01 00:00:00.000001")],
    "timestamp(1)": quoted("0000-00-00", "1970-01-01 00:00:01", "2020-01-01 0:0:0.1", "2038-01-01"),
    "time(1)": quoted("-838:00:00", "-1:00:00", "-0:0:0.1", "0:0:0", "9:00:00", "100:00:00"),
    "varchar(9)": [*WORDS, "'😀'", "'😁'"],
    "varchar(9) collate utf8mb4_bin": WORDS,
    "char(9) collate utf8mb4_czech_ci": WORDS,
    "varchar(9) collate latin1_german2_ci": WORDS,
    "varchar(9) charset utf16": WORDS,
    "varchar(9) charset cp932": ["'a'", "X'81E0'", "X'8790'", "X'ED40'", "X'FA5C'"],
    "varbinary(9)": [*WORDS, "X'FF'", "X'FF00'"],
    "binary(2)": ["''", "X'0001'", "X'61'", "X'6120'", "X'FFFF'"],
}
MARIADB_KEYS = {
    "uuid": quoted(*(f"0000000{n}-0000-{n}000-8000-00000000000{9 - n}" for n in range(1, 8))),
    "inet6": quoted("::", "::1", "9::", "10::", "ffff::"),
}


def test_chunks_partition_keys_of_every_type(bench):
    for kind, values in (KEYS | (MARIADB_KEYS if bench.mariadb else {})).items():
        pairs = [f"{value}, {second}" for value in values for second in (1, 2)]
        columns = f"n int, k {kind} NOT NULL, j int, PRIMARY KEY (k, j DESC)"
        bench.fill(columns, [f"{n}, {pair}" for n, pair in enumerate(pairs)])
        request = bench.request(1)
        chunks = bench.plan(request)
        # One connection for all, since a reader's own would take most of the test's time.
        conditions = [bench.reader(request, chunk).conditions[0] for chunk in chunks]
        found = [bench.sql(f"SELECT n FROM t WHERE {condition}") for condition in conditions]
        assert found == [[row] for row in bench.sql("SELECT n FROM t ORDER BY k, j DESC")], kind
        bench.sql("DROP TABLE t")


@pytest.mark.slow
def test_chunk_by_partitions_columns_of_every_type(bench):
    bench.chunk_by("K")
    for kind, values in (KEYS | (MARIADB_KEYS if bench.mariadb else {})).items():
        both = [f"{n}, {value}" for n, value in enumerate([*values, "NULL"] * 2)]
        bench.fill(f"n int PRIMARY KEY, k {kind} NULL", both)
        for change in ("DO 0", "CREATE INDEX k ON t (k)"):
            bench.sql(change)
            request = bench.request(2)
            conditions = [bench.reader(request, c).conditions[0] for c in bench.plan(request)]
            found = [n for c in conditions for n in bench.sql(f"SELECT n FROM t WHERE {c}")]
            assert len(conditions) > 2, (kind, change)
            assert sorted(found) == [(n,) for n in range(len(both))], (kind, change)
        bench.sql("DROP TABLE t")


@pytest.mark.parametrize("kind", ["int", "enum('z','a','m')", "bit(8)", "varchar(5)"])
def test_skewed_composite_key_is_balanced_and_read_by_its_index(bench, kind):
    values = [f"{n}, {1 + (n > 10) + (n > 1990)}, {n**3}" for n in range(2000)]
    bench.fill(f"n int, a {kind}, b bigint, PRIMARY KEY (a, b)", values)
    request = bench.request(500)
    chunks = bench.plan(request)
    numbers = bench.numbers(request, chunks)
    assert list(map(len, numbers)) == [500] * 4
    bench.assert_covers(numbers)
    for chunk in chunks:
        before = rows_read(bench)
        bench.sql(f"SELECT * FROM t WHERE {bench.reader(request, chunk).conditions[0]}")
        assert rows_read(bench) - before < 600


def rows_read(bench):
    return sum(int(count) for _, count in bench.sql("SHOW SESSION STATUS LIKE 'Handler_read%'"))


@pytest.mark.parametrize(
    ("columns", "options", "count"),
    [
        ("k blob, PRIMARY KEY (k(4))", "", 5),
        ("k text, PRIMARY KEY (k(4))", "", 1),
        ("k varchar(99), PRIMARY KEY (k DESC)", "", 5),
        ("k varchar(99) NOT NULL, UNIQUE u (k)", "", 5),
        ("k varchar(99), PRIMARY KEY (n, k(2))", "", 5),
        ("k varchar(99) PRIMARY KEY", "PARTITION BY KEY (k) PARTITIONS 3", 5),
        ("k varchar(99) PRIMARY KEY", "ENGINE=MyISAM", 5),
        ("k varchar(99) PRIMARY KEY", "ENGINE=MEMORY", 1),
    ],
)
def test_kinds_of_index(bench, columns, options, count):
    bench.fill(f"n int, {columns}", [f"{n}, '{n} and more'" for n in range(50)], options)
    request = bench.request(10)
    chunks = bench.plan(request)
    assert len(chunks) == count
    bench.sql("INSERT INTO t VALUES (-1, ''), (99, 'zzz')")
    bench.assert_covers(bench.numbers(request, chunks))


@pytest.mark.slow
def test_key_whose_index_disagrees_with_its_collation_is_not_split(mariadb):
    with bench_on(mariadb) as bench:
        values = [f"{n}, {word}" for n, word in enumerate(WORDS)]
        bench.fill("n int, k char(5) COLLATE utf8mb4_nopad_bin PRIMARY KEY", values)
        assert len(bench.plan(bench.request(1))) == 1


def test_killed_copy_plans_only_its_gaps(bench):
    bench.fill("n int PRIMARY KEY", range(100))
    request, finished = bench.request(20), []
    for chunk_rows in (20, 7, 3):
        todo = bench.plan(replace(request, chunk_rows=chunk_rows, finished=finished))
        bench.assert_covers(bench.numbers(request, finished + todo))
        finished = todo[1::2] + finished
    finished += todo[::2]
    assert bench.plan(replace(request, finished=finished)) == []
    bench.chunk_by("n")
    with pytest.raises(InDoubtError):
        bench.plan(replace(request, finished=finished[:1]))


def test_empty_table_and_one_that_cascades_to_itself_are_one_chunk(bench):
    bench.sql("CREATE TABLE t (n int PRIMARY KEY)")
    request = bench.request(1)
    assert list(bench.whole(request)) == []
    bench.sql("INSERT INTO t VALUES (1), (2), (3)")
    key = ForeignKey("f", (1,), "id", (1,), "cascade", None, (None,))
    request = replace(request, schema=replace(request.schema, foreign_keys=(key,)))
    assert first_column(bench.whole(request)) == [1, 2, 3]


def test_chunk_by_a_column_with_repeats_and_nulls(bench):
    bench.fill("n int PRIMARY KEY, k int", [f"{n}, NULLIF({n % 6}, 0)" for n in range(60)])
    bench.chunk_by("k")
    request = bench.request(10)
    chunks = bench.plan(request)
    assert len(chunks) == 5
    bench.assert_covers(bench.numbers(request, chunks))


def test_index_on_the_start_of_a_text_is_not_trusted(bench):
    words = quoted("ssa", "ßb", "ssc", "ßd", "sse", "ßf", *(f"z{n:03}" for n in range(300)))
    columns = "n int PRIMARY KEY, k varchar(9) COLLATE utf8mb4_unicode_ci, INDEX (k(1))"
    bench.fill(columns, [f"{n}, {word}" for n, word in enumerate(words)])
    bench.chunk_by("k")
    request = bench.request(1)
    assert bench.numbers(request, bench.plan(request)[:6]) == [[n] for n in range(6)]


def test_chunk_by_a_missing_column(bench):
    bench.fill("n int", [1])
    bench.chunk_by("other")
    with pytest.raises(CdcError, match=r"names other, but .* has no such column"):
        bench.plan(bench.request())


@pytest.mark.parametrize(
    "change",
    ["DROP TABLE t", "ALTER TABLE t DROP v", "ALTER TABLE t MODIFY v text; UPDATE t SET v = 'xyz'"],
)
@pytest.mark.parametrize("kind", ["int", "date"])
def test_altered_table_is_in_doubt(bench, change, kind):
    bench.fill(f"n int PRIMARY KEY, v {kind}", ["1, 20200101"])
    request = bench.request()
    pieces = bench.whole(request)
    bench.sql(*change.split(";"))
    with pytest.raises(InDoubtError) as raised:
        list(pieces)
    assert "xyz" not in str(raised.value)
    if "ALTER" in change:
        with pytest.raises(InDoubtError):
            bench.plan(replace(request, memory=bench.request().memory))


@pytest.mark.parametrize("way", ["lull", "lock", "ranges", "ranges under a lock", "myisam"])
def test_keyless_table_is_read_at_its_watermark(bench, monkeypatch, way):
    bench.fill("n int", range(-40, 0), "ENGINE=MyISAM" if way == "myisam" else "")
    bench.as_user(here="SELECT, LOCK TABLES")
    if "lock" in way:
        monkeypatch.setattr(point, "_in_a_lull", lambda _: None)
    if "ranges" in way:
        bench.chunk_by("n")
    request, starts, stop = bench.request(10), [], threading.Event()

    def write():
        with bench.session() as connection:
            while not stop.is_set():
                starts.append(place(*log_end(connection)))
                rows(connection, f"INSERT INTO t VALUES ({len(starts) - 1})")

    [chunk] = bench.plan(request)
    with in_background(write):
        try:
            copies = [list(bench.reader(request, chunk)()) for _ in range(5)]
        finally:
            stop.set()
    for watermark, *pieces in copies:
        held = [n for n, start in enumerate(starts) if watermark.holds(start)]
        assert sorted(first_column(pieces)) == [*range(-40, 0), *held]


def test_keyless_table_of_a_quiet_server_needs_no_lock(bench):
    bench.fill("n int", [1, 1])
    bench.as_user()
    with bench.session() as writer:
        rows(writer, "BEGIN")
        rows(writer, "INSERT INTO t VALUES (2)")
        watermark, *pieces = bench.whole(bench.request())
    assert watermark == Watermark(place(*log_end(bench.admin)))
    assert first_column(pieces) == [1, 1]


def test_lock_needs_its_grant_and_waits_for_a_cascade(mysql, monkeypatch):
    monkeypatch.setattr(point, "_in_a_lull", lambda _: None)
    with bench_on(mysql) as bench, bench.session() as writer:
        bench.sql("CREATE TABLE p (n int PRIMARY KEY)", "INSERT INTO p VALUES (1)")
        bench.fill("n int, FOREIGN KEY (n) REFERENCES p (n) ON DELETE CASCADE", [1])
        rows(writer, "BEGIN")
        rows(writer, "DELETE FROM p")
        with pytest.raises(TransientError, match="pause between writes"):
            list(bench.whole(bench.request()))
        bench.as_user()
        with pytest.raises(CdcError, match="GRANT SELECT, LOCK TABLES"):
            list(bench.whole(bench.request()))


def test_ranges_can_be_abandoned(bench, monkeypatch):
    monkeypatch.setattr(result_set, "PIECE_BYTES", 1000)
    bench.fill("n int, v mediumtext", [f"{n}, REPEAT('x', 100000)" for n in range(60)])
    bench.chunk_by("n")
    pieces = bench.whole(bench.request(10))
    assert isinstance(next(pieces), Watermark)
    next(pieces)
    pieces.close()
    assert not [t for t in threading.enumerate() if t.name in ("copy-range", "copy-watch")]


def test_chunk_gives_way_to_ddl(bench):
    assert_gives_way(bench, "PROCESS", "ALTER TABLE t ADD extra int")


@pytest.mark.parametrize(
    ("grant", "statement"),
    [("SELECT", "ALTER TABLE t ADD extra int"), ("PROCESS", "FLUSH LOCAL TABLES t WITH READ LOCK")],
)
def test_chunk_gives_way_to_a_recorded_lock_and_to_a_flush(mysql, grant, statement):
    with bench_on(mysql) as bench:
        assert_gives_way(bench, grant, statement)


def assert_gives_way(bench, grant, statement):
    bench.fill("n int PRIMARY KEY", [1])
    bench.as_user(grant)
    request = bench.request()
    slow = replace(bench.reader(request, bench.plan(request)[0]), conditions=("SLEEP(n * 60) = 0",))
    sleeping = "SELECT 1 FROM information_schema.processlist WHERE state = 'User sleep'"

    def block():
        eventually(lambda: bench.sql(sleeping), "the read")
        bench.sql(statement, "UNLOCK TABLES")

    with in_background(block), pytest.raises(TransientError, match="gave way"):
        list(slow())


@pytest.mark.parametrize(
    ("flavour", "version", "gtids"),
    [
        ("mysql", None, "ON"),
        pytest.param("mysql", None, "OFF", marks=pytest.mark.slow),
        pytest.param("mysql", "8.0", "OFF", marks=pytest.mark.slow),
        pytest.param("mariadb", None, None, marks=pytest.mark.slow),
    ],
)
def test_settling_waits_for_a_commit_that_hangs_after_it_is_logged(flavour, version, gtids):
    settings = {"gtid_mode": gtids} if gtids else {}
    with ThrowawayMySql(flavour, version, settings) as machine, bench_on(machine) as bench:
        bench.fill("n int", [1])
        semi_sync = f"SET GLOBAL rpl_semi_sync_{'master' if bench.mariadb else 'source'}"
        if not bench.mariadb:
            bench.sql("INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'")
        bench.as_user()
        bench.sql(f"{semi_sync}_wait_point = AFTER_SYNC", f"{semi_sync}_timeout = 600000")
        bench.sql(f"{semi_sync}_enabled = 1")
        before = log_end(bench.admin)
        with (
            bench.session() as writer,
            bench.server.session() as plain,
            in_background(lambda: rows(writer, "INSERT INTO t VALUES (2)")),
        ):
            try:
                eventually(lambda: log_end(plain) != before, "the commit in the log")
                assert bench.sql("SELECT n FROM t") == [(1,)]
                assert not settle(plain, 0.1)
                assert not settle(bench.admin, 0.1)
            finally:
                bench.sql(f"{semi_sync}_enabled = 0")
            assert settle(plain, 30)
            assert bench.sql("SELECT n FROM t") == [(1,), (2,)]
        if gtids == "OFF":
            # As on a server so busy that the count of anonymous transactions is never 0.
            with bench.session() as busy:
                rows(busy, "SET gtid_next = 'ANONYMOUS'")
                assert settle(bench.admin, 30)


def test_snapshot_position_is_not_taken_from_a_stray_reading(monkeypatch):
    readings = iter([("log.1", 9), ("log.1", 4), ("log.1", 9), *[("log.1", 4)] * 20])
    monkeypatch.setattr(visibility, "_reported", lambda _: next(readings))
    assert visibility.snapshot_position(None) == ("log.1", 4)
