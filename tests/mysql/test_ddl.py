"""Statements are run for real and read back from the binlog, and the server judges our claims."""

import random
from dataclasses import replace
from datetime import datetime, timedelta

import pymysql
import pytest

from cdc_assets.model.config import TlsConfig
from cdc_assets.model.errors import InDoubtError
from cdc_assets.model.schema import Fill, widens
from cdc_assets.sources.mysql.binlogs import log_end
from cdc_assets.sources.mysql.catalogue import carry_over, read_definitions, same_rows
from cdc_assets.sources.mysql.config import parse_url
from cdc_assets.sources.mysql.connection import Server, is_mariadb, quote, rows
from cdc_assets.sources.mysql.ddl import altered, parse
from cdc_assets.sources.mysql.ddl.effects import (
    Alter,
    Create,
    Doubt,
    Drop,
    DropDatabase,
    DropProgram,
    Rename,
    Truncate,
    Write,
)
from cdc_assets.sources.mysql.types import CALENDAR, spark_type

MODES = {
    "REAL_AS_FLOAT": 0,
    "ANSI_QUOTES": 2,
    "ORACLE": 9,
    "MSSQL": 10,
    "NO_BACKSLASH_ESCAPES": 20,
    "STRICT_TRANS_TABLES": 21,
    "EMPTY_STRING_IS_NULL": 32,
}
STRICT = "STRICT_TRANS_TABLES"


class Bench:
    """Holds the Definition of the table `t`, as a reader of the log would."""

    def __init__(self, server, url):
        source = Server(parse_url(url), TlsConfig())
        self.name = (source.database, "t")
        self.reader = source.connect()
        self.writer = server.connect(source.database)
        self.mariadb = is_mariadb(self.reader)

    def make(self, *statements):
        self.writer.query("SET sql_mode = 'ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO'")
        for sql in ("DROP TABLE IF EXISTS t", *statements):
            self.writer.query(sql)
        self.held = self.listed()

    def listed(self):
        return read_definitions(self.reader, [self.name])[self.name]

    def effects(self, sql, mode=STRICT):
        rows(self.writer, "SET sql_mode = %s", mode)
        file, position = log_end(self.reader)
        rows(self.writer, sql)
        events = rows(self.reader, "SHOW BINLOG EVENTS IN %s FROM %s", file, position)
        bits = sum(1 << MODES[name] for name in mode.split(",") if name)
        logged = [info for _, _, kind, _, _, info in events if kind == "Query"]
        return [
            effect
            for info in logged
            if info not in ("BEGIN", "COMMIT")
            for effect in parse(
                info.split("; ", 1)[1] if info.startswith("use ") else info,
                self.name[0],
                bits,
                self.mariadb,
            )
        ]

    def follows(self, sql, mode=STRICT):
        """Whether it was applied in place. If it was, everything that we claim is checked."""
        old, before = self.held, self.values(self.held)
        effects = self.effects(sql, mode)
        try:
            for effect in effects:
                if not isinstance(effect, Alter):
                    assert self.name in (getattr(effect, "names", None) or [effect.name]), sql
                    raise InDoubtError("test", "")
                self.held = altered(effect, self.held)
        except InDoubtError:
            self.held = self.listed()
            return False
        new, listed = self.held, carry_over(self.held, self.listed())
        assert same_rows(new, listed), (sql, set(new.fields) ^ set(listed.fields), listed.key)
        assert (new.key, new.collation) == (listed.key, listed.collation), sql
        assert [f.collation for f in new.fields] == [f.collation for f in listed.fields], sql
        assert all(new.field(f.id).in_unique for f in listed.fields if f.in_unique), sql
        kept = {field.id: field for field in old.visible}
        assert all(f.id in kept or f.id > old.last_id for f in new.visible), sql
        assert all(widens(spark_type(kept.get(f.id, f)), spark_type(f)) for f in new.visible), sql
        expected = [{f.id: row.get(f.id, text(f.fill)) for f in new.visible} for row in before]
        assert sorted(map(repr, self.values(new))) == sorted(map(repr, expected)), sql
        return True

    def values(self, definition, where="TRUE"):
        fields = definition.visible
        selected = ", ".join(map(selection, fields))
        found = rows(self.reader, f"SELECT {selected} FROM {quote(*self.name)} WHERE {where}")
        return [
            {f.id: text(plain(f, value)) for f, value in zip(fields, row, strict=True)}
            for row in found
        ]


def selection(field):
    name = quote(field.name)
    if field.kind in ("float", "double"):
        return f"{name} * 1e0" if field.kind == "double" else f"CAST({name} AS DOUBLE)"
    if field.kind in ("bit", "year"):
        return f"CAST({name} AS UNSIGNED)"
    return f"CAST({name} AS CHAR)" if field.kind in (*CALENDAR, "time") else name


def plain(field, value):
    if value is None:
        return Fill(None)
    if field.kind in CALENDAR:
        try:
            since = datetime.fromisoformat(value) - datetime(1970, 1, 1)
        except ValueError:
            return Fill(None, value)
        return Fill(since.days if field.kind == "date" else since // timedelta(microseconds=1))
    if field.kind == "decimal":
        return Fill(format(value, "f"))
    return Fill(value.hex() if isinstance(value, bytes) else value)


def text(fill):
    fill = fill or Fill(None)
    return None if fill.value is None else str(fill.value), fill.rescued


@pytest.fixture
def bench(mysql_server, mysql_database):
    bench = Bench(mysql_server, mysql_database)
    with bench.reader, bench.writer:
        yield bench


PLAIN = (
    "CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, a int, b varchar(9) NOT NULL DEFAULT 'b', "
    "c decimal(5,2), e enum('x','y'), l varchar(9) CHARSET latin1, y binary(2), KEY by_a (a))",
    "INSERT INTO t VALUES (0, -1, 'é ', 999.99, 'y', 'ÿ', 'a'), (2, NULL, '', NULL, 'no', '', '')",
)
KEYLESS = (
    "CREATE TABLE t (a int NOT NULL, b int, c int NOT NULL, UNIQUE ab (a, b))",
    "INSERT INTO t VALUES (1, 1, 1), (2, 2, 2)",
)
UNIQUE = (
    "CREATE TABLE t (a int NOT NULL, b int NOT NULL, UNIQUE first (b), UNIQUE second (a))",
    "INSERT INTO t VALUES (1, 1)",
)
TREE = (
    "CREATE TABLE t (id int PRIMARY KEY, up int, other int, "
    "CONSTRAINT up FOREIGN KEY (up) REFERENCES t (id) ON DELETE CASCADE)",
    "INSERT INTO t VALUES (1, NULL, NULL), (2, 1, 1)",
)
RANGES = (
    "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id) "
    "(PARTITION p VALUES LESS THAN (10), PARTITION q VALUES LESS THAN (20))",
    "INSERT INTO t VALUES (1), (11)",
)
LISTS = (
    "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id) (PARTITION p VALUES IN (1, 2))",
    "INSERT INTO t VALUES (1), (2)",
)
GENERATED = (
    "CREATE TABLE t (id int PRIMARY KEY, a int(3) ZEROFILL, g varchar(9) AS (concat(a)))",
    "INSERT INTO t (id, a) VALUES (1, 1)",
)
EXTREMES = (
    "CREATE TABLE t (a bigint unsigned, b bit(9), c float, d char(2), e set('a','b'), f year, "
    "g tinytext, h varbinary(3), i time(1), j datetime(2), k timestamp NULL, l tinyint)",
    "INSERT INTO t VALUES (18446744073709551615, 511, 1.2345678, 'é', 'a,b', 0, 'g  ', 0xFF00, "
    "'-838:00:00.5', '2020-00-00', 0, -128), (0, 0, 0, '', '', 2155, '', '', 0, '2020-02-30', "
    "'2020-01-01', NULL)",
)
DATES = ("CREATE TABLE t (id int PRIMARY KEY, d date)", "INSERT INTO t VALUES (1, '2020-02-30')")

IN_PLACE = [
    (PLAIN, "ADD n int, ADD m int NOT NULL FIRST, ADD COLUMN o char(3) DEFAULT 'o ' AFTER m"),
    (PLAIN, "ADD (n bigint unsigned DEFAULT 18446744073709551615, m json, KEY (n))"),
    (PLAIN, "ADD n int /*!50000 DEFAULT 5 */ /*!999999 NOT NULL */ /* DEFAULT 6 */ -- , DROP a"),
    (PLAIN, "DROP a, DROP COLUMN e, ADD a text"),
    (PLAIN, "RENAME COLUMN a TO b, RENAME COLUMN b TO a, RENAME COLUMN id TO `i``d`"),
    (PLAIN, "CHANGE a b bigint AFTER c, CHANGE b a varchar(300) FIRST"),
    (PLAIN, "MODIFY id bigint AUTO_INCREMENT, MODIFY c decimal(20,2), MODIFY b text"),
    (PLAIN, "MODIFY id int, MODIFY e enum('x','y','it''s') DEFAULT 'it''s'"),
    (PLAIN, "MODIFY l varchar(20) CHARACTER SET latin1 NOT NULL COMMENT 'a, b'"),
    (PLAIN, "MODIFY b varchar(9) COLLATE utf8mb4_bin"),
    (PLAIN, "ALTER a SET DEFAULT -7, ALTER COLUMN b DROP DEFAULT"),
    (PLAIN, "ADD UNIQUE (b), DROP INDEX by_a, ADD CONSTRAINT big CHECK (a < 9)"),
    (PLAIN, "COMMENT 'DROP a' AUTO_INCREMENT = 50 ENGINE = InnoDB ROW_FORMAT = DYNAMIC"),
    (PLAIN, "FORCE, ALGORITHM = COPY, LOCK = SHARED"),
    (PLAIN, "ADD n varchar(3) DEFAULT 'n', DEFAULT CHARSET = latin1"),
    (PLAIN, "ADD n enum('é','b?') NOT NULL DEFAULT 'é'"),
    (PLAIN, "DISABLE KEYS"),
    (PLAIN, "ADD n int PARTITION BY HASH (id) PARTITIONS 2"),
    (KEYLESS, "DROP c, ADD UNIQUE (b)"),
    (UNIQUE, "RENAME INDEX first TO third, DROP INDEX second"),
    (TREE, "RENAME COLUMN id TO code, RENAME COLUMN up TO parent"),
    (TREE, "DROP FOREIGN KEY up"),
    (TREE, "ADD FOREIGN KEY (other) REFERENCES t (id) ON DELETE RESTRICT"),
    (RANGES, "ADD PARTITION (PARTITION r VALUES LESS THAN (30))"),
    (RANGES, "REORGANIZE PARTITION p, q INTO (PARTITION r VALUES LESS THAN (20))"),
    (RANGES, "REMOVE PARTITIONING"),
    (GENERATED, "ADD n int FIRST"),
    (GENERATED, "DROP g, MODIFY a bigint"),
]
DOUBTED = [
    (PLAIN, "ADD n int AS (a + 1)"),
    (PLAIN, "ADD n datetime DEFAULT CURRENT_TIMESTAMP"),
    (PLAIN, "ADD n timestamp NULL DEFAULT '2020-01-01'"),
    (PLAIN, "ADD n int DEFAULT (a + 1)"),
    (PLAIN, "ADD n decimal(3,1) DEFAULT 1.25"),
    (PLAIN, "MODIFY l varchar(20)"),
    (PLAIN, "MODIFY a smallint"),
    (PLAIN, "MODIFY c decimal(9,3)"),
    (PLAIN, "MODIFY y binary(3)"),
    (PLAIN, "MODIFY e enum('y','x')"),
    (PLAIN, "MODIFY b char(9)"),
    (PLAIN, "DROP id"),
    (PLAIN, "CONVERT TO CHARACTER SET utf8mb4"),
    (PLAIN, "ENGINE = MyISAM"),
    (KEYLESS, "ADD UNIQUE (c)"),
    (KEYLESS, "ADD PRIMARY KEY (c)"),
    (KEYLESS, "MODIFY b int NOT NULL"),
    (KEYLESS, "ADD n int AUTO_INCREMENT UNIQUE"),
    (UNIQUE, "DROP INDEX first"),
    (UNIQUE, "MODIFY b int"),
    (UNIQUE, "MODIFY a int NOT NULL AUTO_INCREMENT"),
    (TREE, "ADD FOREIGN KEY (other) REFERENCES t (id) ON UPDATE SET NULL"),
    (RANGES, "DROP PARTITION p"),
    (RANGES, "TRUNCATE PARTITION p, q"),
    (LISTS, "REORGANIZE PARTITION p INTO (PARTITION q VALUES IN (1))"),
    (GENERATED, "MODIFY a int(5) ZEROFILL"),
]
COLUMNS = [
    *("tinyint DEFAULT -128", "bool DEFAULT TRUE", "int(4) ZEROFILL DEFAULT '7'", "mediumint"),
    *("decimal DEFAULT 1", "numeric(50,30) DEFAULT -0.5", "dec(4) UNSIGNED", "float DEFAULT 0.1"),
    *("double DEFAULT 0.1", "real", "float(30)", "float(5,2) DEFAULT 0", "bit DEFAULT b'1'"),
    *("bit(64) DEFAULT 0xFFFFFFFFFFFFFFFF", "bit(9)", "year DEFAULT 2020", "year", "char"),
    *(
        "varchar(9) DEFAULT 'a''\\\\\\n\\%'",
        "varchar(9) DEFAULT 'né' ' e'",
        "varchar(4) DEFAULT 12",
    ),
    *("varchar(4) DEFAULT 'NULL'", 'varchar(9) BINARY DEFAULT "why?"', "char(2) CHARSET utf8"),
    *("tinytext CHARSET utf16", "binary(3) DEFAULT 'a'", "varbinary(3) DEFAULT x'00ff'", "blob"),
    *("binary(2)", "enum('a ','b')", "enum('b','c') DEFAULT 'c'", "set('z','a') DEFAULT 'a,z'"),
    *(
        "set('a')",
        "date DEFAULT '0001-01-01'",
        "date",
        "datetime(3) DEFAULT '1969-12-31 23:59:59.5'",
    ),
    *("datetime(2)", "datetime DEFAULT '2020-01-01' ON UPDATE CURRENT_TIMESTAMP", "time(1)"),
    *("time DEFAULT '99:00:01'", "int INVISIBLE DEFAULT 3", "varchar(3) CHARSET gbk"),
]


def test_changes_on_the_list_are_applied_in_place(bench):
    for table, clauses in IN_PLACE:
        bench.make(*table)
        assert bench.follows(f"ALTER TABLE t {clauses}"), clauses


def test_other_changes_are_doubted(bench):
    for table, clauses in DOUBTED:
        bench.make(*table)
        assert not bench.follows(f"ALTER TABLE t {clauses}"), clauses


@pytest.mark.parametrize("algorithm", ["DEFAULT", "COPY"])
@pytest.mark.parametrize("null", ["", "NOT NULL"])
def test_old_rows_hold_the_fill_and_new_rows_the_default(bench, null, algorithm):
    bench.make("CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    clauses = ", ".join(f"ADD c{at} {column} {null}" for at, column in enumerate(COLUMNS))
    assert bench.follows(f"ALTER TABLE t {clauses}, ALGORITHM = {algorithm}", "")
    bench.writer.query("INSERT INTO t (id) VALUES (2)")
    listed = carry_over(bench.held, bench.listed())
    [row] = bench.values(listed, "id = 2")
    assert [f.default for f in listed.fields] == [f.default for f in bench.held.fields]
    known = [field for field in listed.fields[1:] if field.default]
    assert len(known) >= len(COLUMNS) - 5
    assert {f.name: text(f.default) for f in known} == {f.name: row[f.id] for f in known}


def test_a_lax_session_is_doubted_where_it_can_change_values(bench):
    bench.make(*PLAIN)
    assert not bench.follows("ALTER TABLE t MODIFY a int NOT NULL", "")
    assert not bench.follows("ALTER TABLE t MODIFY a bigint unsigned", "")
    assert not bench.follows("ALTER TABLE t MODIFY b varchar(20000)", "")
    bench.make(*DATES)
    assert bench.follows("ALTER TABLE t ADD n int, ALGORITHM = INSTANT", "")
    assert not bench.follows("ALTER TABLE t MODIFY id bigint", "")


def test_the_mode_decides_how_a_statement_is_read(bench):
    bench.make(*PLAIN)
    assert bench.follows('ALTER TABLE "t" ADD "n\\" real', "ANSI_QUOTES,REAL_AS_FLOAT")
    assert bench.follows("ALTER TABLE t ADD m char(2) DEFAULT '\\', DROP a", "NO_BACKSLASH_ESCAPES")


def test_index_statements_are_alters(bench):
    bench.make(*UNIQUE)
    assert bench.follows("CREATE UNIQUE INDEX third USING BTREE ON t (a, b DESC)")
    assert bench.follows("CREATE INDEX fourth ON t (a) ALGORITHM = INPLACE")
    assert bench.follows("DROP INDEX second ON t")
    assert not bench.follows("DROP INDEX FIRST ON t")


def test_a_foreign_key_that_a_rename_has_renamed_is_not_mistaken_for_another(bench):
    bench.make(TREE[0].replace("CONSTRAINT up ", ""))
    [reference] = bench.held.references
    bench.held = replace(bench.held, references=(replace(reference, name="old_ibfk_1"),))
    assert not bench.follows("ALTER TABLE t DROP FOREIGN KEY t_ibfk_1")


def test_each_flavours_own_syntax(bench):
    bench.make(*PLAIN)
    if not bench.mariadb:
        assert bench.follows("ALTER TABLE t ALTER a SET INVISIBLE, ALTER INDEX by_a INVISIBLE")
        assert bench.follows("ALTER TABLE t ADD UNIQUE ((a + 1)) /*M! , DROP b */")
        return
    assert bench.follows("ALTER ONLINE TABLE IF EXISTS t WAIT 5 ADD IF NOT EXISTS a text")
    assert bench.follows("ALTER TABLE t DROP IF EXISTS no, MODIFY IF EXISTS a bigint")
    assert bench.follows("SET STATEMENT lock_wait_timeout = 9 FOR ALTER TABLE t DROP c")
    assert bench.follows("ALTER TABLE t ADD u uuid /*M! , DROP e */ /*M!999999 , DROP l */")
    assert bench.follows(
        "ALTER TABLE [t] ADD [a]]b] text DEFAULT 'x' /*!80000 , DROP l */", "MSSQL"
    )
    assert not bench.follows("ALTER TABLE t ADD d date", "ORACLE")
    assert not bench.follows("ALTER TABLE t ADD s char DEFAULT ''", "EMPTY_STRING_IS_NULL")
    assert not bench.follows("SET STATEMENT sql_mode = '' FOR ALTER TABLE t ADD n int")
    assert not bench.follows("ALTER IGNORE TABLE t ADD UNIQUE (b)")
    assert not bench.follows("ALTER TABLE t ADD UNIQUE (a) USING HASH")
    assert not bench.follows("ALTER TABLE t ADD m int")
    assert not bench.follows("ALTER TABLE t MODIFY b varchar(2000) NOT NULL")
    bench.make(*PLAIN)
    assert not bench.follows("ALTER TABLE t ADD SYSTEM VERSIONING")
    bench.writer.query("SET system_versioning_alter_history = KEEP")
    assert bench.follows("ALTER TABLE t ADD n int DEFAULT 1")
    assert not bench.follows("ALTER TABLE t DROP SYSTEM VERSIONING")


def test_what_the_server_logs_for_other_objects_touches_no_table(bench):
    bench.make(*PLAIN)
    database = bench.name[0]
    for sql in (
        "CREATE VIEW v AS SELECT a FROM t",
        "CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW SET NEW.a = 1",
        "CREATE FUNCTION f() RETURNS int DETERMINISTIC RETURN 1",
        "CREATE PROCEDURE p() DELETE FROM t",
        "CREATE EVENT e ON SCHEDULE EVERY 1 DAY DISABLE DO TRUNCATE t",
        "ALTER EVENT e COMMENT 'x'",
        "ALTER PROCEDURE p COMMENT 'x'",
        "DROP EVENT e",
        f"ALTER DATABASE {database} CHARSET latin1",
        f"CREATE USER {database} IDENTIFIED BY 'x'",
        f"GRANT SELECT ON t TO {database}",
        f"DROP USER {database}",
        "ANALYZE TABLE t",
        "FLUSH TABLES t",
    ):
        assert bench.effects(sql) == [], sql
    for sql in (
        "CREATE OR REPLACE VIEW v AS SELECT 1",
        "ALTER VIEW v AS SELECT 2",
        *("DROP VIEW v", "DROP TRIGGER g", "DROP FUNCTION f", "DROP PROCEDURE p"),
    ):
        assert bench.effects(sql) == [DropProgram()], sql
    other = (database, "u")
    assert bench.effects("CREATE TABLE u AS SELECT * FROM t") == [Create(other, replaces=False)]
    assert bench.effects("DROP TABLE t, u") == [Drop(bench.name), Drop(other)]


TYPES = [
    *COLUMNS,
    *("int", "bigint", "int unsigned", "bigint unsigned", "smallint", "decimal(5,2)", "bit(20)"),
    *("decimal(9,2)", "varchar(9)", "varchar(300)", "varchar(9) CHARSET latin1", "text", "char(9)"),
    *("mediumtext", "varbinary(9)", "enum('x','y')", "enum('x','y','z')", "set('a','b')", "json"),
    *("timestamp NULL", "timestamp(3) NOT NULL DEFAULT '0000-00-00'", "point", "datetime"),
]


def random_clause(chance, definition):
    def known():
        return chance.choice(definition.visible).name

    def any_name():
        return chance.choice("abcdefghijAB")

    def declaration(kinds=TYPES):
        null = chance.choice(["", "", "NOT NULL", "NULL"])
        place = chance.choice(["", "", "", "UNIQUE", "FIRST", f"AFTER {known()}"])
        return f"{chance.choice(kinds)} {null} {place}"

    field = chance.choice(definition.visible)
    alike = [kind for kind in TYPES if field.kind[-3:] in kind.split()[0]] or TYPES
    constant = chance.choice(["0", "'0'", "1", "-1", "'x'", "''", "NULL", "1.50", "'2020-01-01'"])
    return chance.choice(
        [
            *[f"ADD {any_name()} {declaration()}"] * 3,
            *[f"MODIFY {field.name} {declaration(alike)}"] * 3,
            f"MODIFY {known()} {declaration()}",
            f"CHANGE {field.name} {any_name()} {declaration(alike)}",
            f"DROP {known()}",
            f"RENAME COLUMN {known()} TO {any_name()}",
            f"ALTER {known()} SET DEFAULT {constant}",
            f"ALTER {known()} DROP DEFAULT",
            f"ADD UNIQUE ({known()})",
            f"ADD UNIQUE ({known()}, {known()})",
            f"DROP INDEX {known()}",
            f"DEFAULT CHARSET {chance.choice(['latin1', 'utf8mb4', 'ascii'])}",
            "ALGORITHM = COPY",
        ]
    )


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_random_alters_are_followed_exactly_or_doubted(bench, seed):
    chance = random.Random(seed)
    followed = 0
    for table in (PLAIN, KEYLESS, UNIQUE, EXTREMES):
        bench.make(*table)
        for _ in range(30):
            clauses = [random_clause(chance, bench.held) for _ in range(chance.randint(1, 3))]
            try:
                sql = f"ALTER TABLE t {', '.join(clauses)}"
                followed += bench.follows(sql, chance.choice([STRICT, STRICT, ""]))
            except pymysql.MySQLError:
                assert same_rows(bench.held, carry_over(bench.held, bench.listed()))
    assert followed >= 10


T, U, X = ("d", "t"), ("d", "u"), ("x", "t")
STATEMENTS = {
    "": [],
    "# Dummy event": [],
    "/* note */ truncate `x`.`t`;": [Truncate(X)],
    "TRUNCATE TABLE x . t NOWAIT": [Truncate(X)],
    "TRUNCATE x.1e5": [Truncate(("x", "1e5"))],
    "TRUNCATE 1té": [Truncate(("d", "1té"))],
    "/*!40000 DROP TABLE IF EXISTS t, x.t*/ /* generated by server */": [Drop(T), Drop(X)],
    "DROP /*!40005 TEMPORARY */ TABLE IF EXISTS `t`": [],
    "DROP SCHEMA IF EXISTS x": [DropDatabase("x")],
    "CREATE OR REPLACE DATABASE x": [DropDatabase("x")],
    "CREATE DATABASE x": [],
    "CREATE TEMPORARY TABLE t SELECT * FROM u": [],
    "CREATE TABLE IF NOT EXISTS t LIKE u": [Create(T, replaces=False)],
    "CREATE TABLE `t` (`a` int) START TRANSACTION": [Create(T, replaces=False)],
    "CREATE OR REPLACE TABLE t (a int) WITH SYSTEM VERSIONING": [Create(T, replaces=True)],
    RANGES[0]: [Create(T, replaces=False)],
    "CREATE SEQUENCE t": [],
    "CREATE OR REPLACE SEQUENCE t": [Drop(T)],
    "CREATE DEFINER = CURRENT_USER() VIEW v AS SELECT 1": [],
    "RENAME TABLE t WAIT 1 TO u, x.t TO t": [Rename(((T, U), (X, T)))],
    "ALTER TABLE x.t RENAME u": [Rename(((X, U),))],
    "RENAME USER t TO u": [],
    "SET PASSWORD FOR t = 'x'": [],
    "DELETE HISTORY FROM t": [],
    "INSERT IGNORE INTO x.t (a) VALUES (1), (NOW()) ON DUPLICATE KEY UPDATE a = 2": [Write((X,))],
    "REPLACE t SET a = 'select f(1)'": [Write((T,))],
    "UPDATE LOW_PRIORITY t SET a = a + 1 WHERE b IN (1, 2)": [Write((T,))],
    "DELETE FROM t": [Write((T,))],
}
DOUBTS = {
    "ALTER TABLE t EXCHANGE PARTITION p WITH TABLE x.t WITHOUT VALIDATION": {T, X},
    "ALTER TABLE t CONVERT PARTITION p TO TABLE u": {T, U},
    "ALTER TABLE t CONVERT TABLE u TO PARTITION p VALUES IN (1)": {T, U},
    "ALTER TABLE t ALGORITHM = COPY, TRUNCATE PARTITION ALL": {T},
    "ALTER TABLE t IMPORT TABLESPACE": {T},
    "REPAIR LOCAL TABLE t, u QUICK": {T, U},
    "CREATE TABLE t SELECT * FROM u": {T},
}
WRITES = {
    "UPDATE t JOIN x.t AS o USING (id) SET o.a = 1": {T, X},
    "UPDATE t, u SET u.a = 1": {T, U},
    "UPDATE .t, u SET a = 1": {T, U},
    "UPDATE t SET a = u(1)": {T, U},
    "UPDATE t SET a = x . now()": {T, ("x", "now")},
    "DELETE u FROM t, u": {T, U},
    "DELETE FROM t USING u AS t": {U},
    "DELETE FROM t WHERE a IN (SELECT a FROM u)": {T, U},
    "INSERT INTO t (SELECT * FROM u)": {T, U},
    "INSERT INTO t TABLE u": {T, U},
    "WITH c AS (SELECT 1) DELETE FROM t": {T},
    "ANALYZE DELETE FROM t": {T},
    "LOAD DATA INFILE 'f' INTO TABLE `x`.`t`": {X},
    "SELECT `x`.`t`(1)": {X},
    "CREATE TEMPORARY TABLE t SELECT u()": {U},
    "SET STATEMENT sql_mode = '' FOR TRUNCATE \"t\"": {T},
    "FROBNICATE t": {T},
}


@pytest.mark.parametrize("mariadb", [False, True])
def test_statements_name_what_they_touch(mariadb):
    for sql, effects in STATEMENTS.items():
        assert parse(sql, "d", 0, mariadb) == effects, sql
    for sql, names in DOUBTS.items():
        effects = parse(sql, "d", 0, mariadb)
        assert {e.name for e in effects if isinstance(e, Doubt | Drop)} == names, sql
    for sql, names in WRITES.items():
        [write] = parse(sql, "d", 0, mariadb)
        assert names <= set(write.names), sql


def test_a_rename_is_seen_past_a_clause_that_is_not_understood():
    alter, rename = parse("ALTER TABLE t FROB (a, b), RENAME TO u, ADD c int", "d", 0, False)
    assert (alter.name, rename) == (T, Rename(((T, U),)))


def test_cut_and_shuffled_statements_never_raise_or_show_their_constants(bench):
    bench.make(*PLAIN)
    chance = random.Random(0)
    statements = [*STATEMENTS, *DOUBTS, *WRITES]
    statements += [f"ALTER TABLE t {clauses}" for _, clauses in IN_PLACE + DOUBTED]
    statements += [f"ALTER TABLE t ADD n {kind} COMMENT 'secret'" for kind in TYPES]
    statements += ["ALTER TABLE t ADD n int DEFAULT 'secret'", "FROB USER u BY 'secret'"]
    for sql in statements:
        for _ in range(20):
            start, end = sorted(chance.randint(0, len(sql)) for _ in range(2))
            filler = chance.choice(
                ["", "", "(", ")", "'", "`", ",", ".", "/*!", "\udc80", "9" * 99]
            )
            cut = sql[:start] + filler + chance.choice(["", sql[end:]])
            mode = chance.choice([0, chance.getrandbits(35)])
            for effect in parse(cut, chance.choice(["d", None]), mode, chance.random() < 0.5):
                assert "secret" not in repr(effect) or "'secret'" not in cut
                if isinstance(effect, Alter):
                    try:
                        altered(effect, bench.held)
                    except InDoubtError as error:
                        assert "secret" not in str(error) or "'secret'" not in cut
