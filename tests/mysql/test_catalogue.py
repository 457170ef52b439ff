"""The catalogue, refusals and requirements, as a user with the least grants sees them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from cdc_assets.machine.mysql import ThrowawayMySql
from cdc_assets.model.config import TlsConfig
from cdc_assets.model.schema import Fill
from cdc_assets.sources.mysql.catalogue import (
    SYSTEM_DATABASES,
    await_ddl,
    carry_over,
    list_tables,
    read_definitions,
    same_rows,
    side_effects,
)
from cdc_assets.sources.mysql.config import parse_url
from cdc_assets.sources.mysql.connection import Server, is_mariadb, rows
from cdc_assets.sources.mysql.definition import Definition, Field, Index, Reference, Table
from cdc_assets.sources.mysql.requirements import unmet_requirements
from cdc_assets.sources.mysql.support import refusal, warnings
from tests.support.patience import eventually


class Site:
    """A database, its owner's connection, and a user of the same name who may read it."""

    def __init__(self, server, database):
        self.server, self.database = server, database
        self.admin = server.connect(database)
        self.mariadb = is_mariadb(self.admin)
        self.run(f"CREATE USER {database}", f"GRANT SELECT ON {database}.* TO {database}")

    def run(self, *statements):
        for sql in statements:
            rows(self.admin, sql)

    def connect(self, user=None):
        return Server(parse_url(self.server.url("", user or self.database)), TlsConfig()).connect()

    def names(self, *tables):
        return [(self.database, table) for table in tables]

    def read(self, table, **options):
        with self.connect() as connection:
            [definition] = read_definitions(connection, self.names(table), **options).values()
        return definition

    def refusal(self, table):
        with self.connect() as connection:
            return refusal(connection, Table("1", (self.database, table), self.read(table)))

    def problems(self):
        with self.connect() as connection:
            return unmet_requirements(connection, self.database)


@pytest.fixture
def site(mysql_server, mysql_database):
    site = Site(mysql_server, parse_url(mysql_database).database)
    with site.admin:
        yield site
        site.run(f"DROP USER {site.database}")


def key_names(definition):
    return [definition.field(id_).name for id_ in definition.key_ids]


def test_only_tables_are_listed_and_names_keep_their_case(site):
    site.run(
        "CREATE TABLE t (a int)",
        "CREATE TABLE T (b int)",
        "CREATE TABLE `o'%s``é` (c int)",
        "CREATE VIEW v AS SELECT 1",
        "CREATE TEMPORARY TABLE temporary (a int)",
        *(["CREATE SEQUENCE s"] if site.mariadb else []),
    )
    names = site.names("T", "o'%s`é", "t")
    with site.connect() as connection:
        assert list_tables(connection, site.database) == list_tables(connection, None) == names
        assert list_tables(connection, site.database.upper()) == []
        absent = [*site.names("v", "s", "gone", "😀", "o'%s`e"), ("nowhere", "t")]
        found = read_definitions(connection, names + absent)
        for name in absent[:3] + absent[-1:]:
            await_ddl(connection, name)
    assert {name: d.fields[0].name for name, d in found.items()} == dict(
        zip(names, "bca", strict=True)
    )
    assert not SYSTEM_DATABASES & {database for database, _ in list_tables(site.admin, None)}


def test_labels_and_defaults_are_exact_or_unknown(site):
    site.run(
        r"""CREATE TABLE t (e enum('a''b', 'c\\d', 'x\ny\0', 'unsigned', '😀', '😁', '?') BINARY,
        s set('z', '😀') DEFAULT 'z', l enum('why?') CHARSET latin1 NOT NULL,
        v varchar(9) DEFAULT '😀',
        f float DEFAULT 1.2345678, b varbinary(3) DEFAULT 0xFF0001, x int DEFAULT (1 + 1),
        n datetime DEFAULT CURRENT_TIMESTAMP, i int AUTO_INCREMENT KEY, g int AS (x) STORED)""",
        "INSERT INTO t (e, s) VALUES ('😁', 'z,😀'), ('?', NULL)",
    )
    for thorough in (False, True):
        e, s, latin, *unknown = site.read("t", thorough=thorough).fields
        unused = "😀" if site.mariadb else None
        assert e.labels == ("a'b", "c\\d", "x\ny\0", "unsigned", unused, "😁", "?")
        assert (s.labels, latin.labels, e.unsigned) == (("z", "😀"), ("why?",), False)
    assert (e.default, s.default, latin.default) == (Fill(None), Fill("z"), Fill("why?"))
    assert [field.default for field in unknown] == [None] * 7
    assert unknown[-1].generated == "stored"


@pytest.mark.parametrize(
    ("indexes", "key"),
    [
        ("PRIMARY KEY (b, a), UNIQUE (a)", ["b", "a"]),
        ("PRIMARY KEY (t(2))", ["t"]),
        ("UNIQUE (n), UNIQUE (t(2)), UNIQUE z (b), UNIQUE y (a)", ["b"]),
        ("UNIQUE z (b, a), UNIQUE y (a, b)", ["b", "a"]),
        ("UNIQUE (n), UNIQUE (t(2)), KEY (a)", []),
    ],
)
def test_the_key_is_the_index_that_the_server_goes_by(site, indexes, key):
    site.run(
        f"CREATE TABLE t (a int NOT NULL, b int NOT NULL, n int, t char(9) NOT NULL, {indexes})"
    )
    assert key_names(site.read("t")) == key


def test_fields_are_those_of_a_row_image(site):
    if site.mariadb:
        site.run(
            "CREATE TABLE t (id int PRIMARY KEY, a text, UNIQUE (a)) WITH SYSTEM VERSIONING",
            "CREATE TABLE u (id int PRIMARY KEY, s timestamp(6) AS ROW START, "
            "e timestamp(6) AS ROW END, PERIOD FOR SYSTEM_TIME (s, e)) WITH SYSTEM VERSIONING",
        )
        hidden = [field.name for field in site.read("t").fields if field.hidden]
        assert hidden == ["row_start", "row_end", "DB_ROW_HASH_1"]
        assert [f.generated for f in site.read("u").visible] == [None, "row start", "row end"]
        assert key_names(site.read("t")) == key_names(site.read("u")) == ["id"]
        return
    site.run(
        "SET sql_generate_invisible_primary_key = ON",
        "CREATE TABLE t (a int, KEY ((a + 1)))",
        "SET GLOBAL show_gipk_in_create_table_and_information_schema = OFF",
    )
    try:
        definition = site.read("t")
    finally:
        site.run("SET GLOBAL show_gipk_in_create_table_and_information_schema = ON")
    assert [field.name for field in definition.fields] == ["my_row_id", "a"]
    assert key_names(definition) == ["my_row_id"]


def test_only_foreign_keys_with_actions_are_references(site):
    site.run(
        "CREATE TABLE p (x int, y int, PRIMARY KEY (x, y))",
        "CREATE TABLE c (a int, b int, raw binary(1) DEFAULT 0xFF COMMENT 'CONSTRAINT', "
        "CONSTRAINT plain FOREIGN KEY (a, b) REFERENCES p (x, y), CONSTRAINT `ON DELETE ``` "
        "FOREIGN KEY (b, a) REFERENCES p (x, y) ON DELETE SET NULL ON UPDATE CASCADE)",
    )
    assert site.read("c").references == (
        Reference("ON DELETE `", (2, 1), (site.database, "p"), ("x", "y"), "set null", "cascade"),
    )


def test_await_ddl_waits_for_the_lock_that_ddl_holds(site):
    def await_state(state):
        eventually(lambda: state in [row[6] for row in rows(site.admin, "SHOW PROCESSLIST")], state)

    gate = f"GET_LOCK('{site.database}', 600)"
    site.run(f"DO {gate}")
    with site.connect() as reader, site.connect("root") as writer, ThreadPoolExecutor() as pool:
        try:
            pool.submit(rows, writer, f"CREATE TABLE {site.database}.t SELECT {gate} AS a")
            await_state("User lock")
            rows(reader, "SET lock_wait_timeout = 600")
            awaited = pool.submit(await_ddl, reader, (site.database, "t"))
            await_state("Waiting for table metadata lock")
        finally:
            site.run("DO RELEASE_ALL_LOCKS()")
        awaited.result()
        assert list_tables(reader, site.database) == site.names("t")


def test_side_effects_are_assumed_where_grants_would_hide_them(site):
    site.run(
        "CREATE TABLE plain (a int)",
        "CREATE TABLE triggering (a int)",
        "CREATE TRIGGER g AFTER INSERT ON triggering FOR EACH ROW DELETE FROM plain",
        "CREATE VIEW v AS SELECT * FROM plain",
        "CREATE FUNCTION f() RETURNS int DETERMINISTIC RETURN 1",
    )

    def reaching(user=None):
        with site.connect(user) as connection:
            assert not side_effects(connection, [("nowhere", "t"), ("mysql", "user")])
            names = ("plain", "triggering", "v", "F", "absent")
            return {name for name in names if side_effects(connection, site.names(name))}

    assert reaching("root") == {"triggering", "v", "F"}
    assert reaching() == {"plain", "triggering", "v", "F", "absent"}
    site.run(f"GRANT TRIGGER ON {site.database}.* TO {site.database}")
    assert reaching() == {"triggering", "v", "F", "absent"}
    site.run(f"GRANT SELECT ON *.* TO {site.database}")
    assert reaching() == {"triggering", "v", "F"}


def test_a_refusal_for_grants_is_mended_by_its_remedy(site):
    user = site.database
    site.run("CREATE TABLE t (a int, b int INVISIBLE)", f"REVOKE SELECT ON {user}.* FROM {user}")
    for grant in ("SELECT (a)", "INSERT"):
        site.run(f"GRANT {grant} ON t TO {user}")
        problem = site.refusal("t")
        assert problem.code == "missing_grant"
    site.run(problem.remedy)
    assert site.refusal("t") is None
    assert not any("database" in problem.message for problem in site.problems())


def test_engines_and_types_that_the_log_does_not_serve_are_refused(site):
    site.run(
        "CREATE TABLE part (a int) ENGINE = MyISAM",
        "CREATE TABLE whole (a int) ENGINE = MERGE UNION = (part)",
    )
    assert site.refusal("whole").code == "unsupported_engine"
    assert site.refusal("part") is None
    table = Table("1", (site.database, "part"), site.read("part"))
    assert len(warnings(table)) == 2
    strange = replace(table.definition, fields=(Field(1, "a", "xmltype"),))
    assert refusal(site.admin, replace(table, definition=strange)).code == "unsupported_type"


def test_the_grants_that_are_asked_for_suffice_even_through_a_role(site):
    user, role = site.database, f"{site.database}_role"
    [problem] = site.problems()
    site.run(f"CREATE ROLE {role}", problem.remedy.replace(f"`{user}`@`%`", role))
    site.run(f"GRANT {role} TO {user}")
    assert site.problems() == [problem]
    site.run(f"SET DEFAULT ROLE {role} {'FOR' if site.mariadb else 'TO'} {user}")
    assert site.problems() == []
    site.run(f"REVOKE SELECT ON {user}.* FROM {user}")
    [problem] = site.problems()
    site.run(problem.remedy)
    assert site.problems() == []
    site.run(f"DROP ROLE {role}")
    assert [p.code for p in unmet_requirements(site.admin, "nowhere")] == ["no_database"]


@pytest.mark.slow
@pytest.mark.parametrize("flavour", ["mysql", "mariadb"])
def test_a_server_that_folds_names_and_filters_its_log(flavour):
    settings = {"lower_case_table_names": "1", "binlog_format": "MIXED"}
    settings |= {"binlog_ignore_db": "quiet", "log_slave_updates": "OFF"}
    with ThrowawayMySql(flavour, settings=settings) as server, server.connect() as root:
        for sql in ("CREATE DATABASE Loud", "CREATE TABLE Loud.T (a int)", "CREATE DATABASE quiet"):
            root.query(sql)
        assert list_tables(root, "LOUD") == [("loud", "t")]
        assert list(read_definitions(root, [("Loud", "T")])) == [("Loud", "T")]
        assert [p.code for p in unmet_requirements(root, "Loud")] == ["binlog_format"]
        root.query("CREATE TABLE quiet.t (a int)")
        [(name, definition)] = read_definitions(root, [("quiet", "t")]).items()
        assert refusal(root, Table("1", name, definition)).code == "unlogged"
        root.query("SET GLOBAL binlog_format = 'ROW'")
        # It is never started, so it connects to nothing.
        change = "MASTER TO MASTER" if flavour == "mariadb" else "REPLICATION SOURCE TO SOURCE"
        root.query(f"CHANGE {change}_HOST = '127.0.0.1', {change.split()[-1]}_PORT = {server.port}")
        [problem] = unmet_requirements(root, None)
        assert problem.code in ("log_replica_updates", "log_slave_updates")


def test_ids_and_fills_are_carried_over_by_name():
    old = Definition((Field(4, "a", "int", fill=Fill(1)), Field(2, "b", "int")), None, last_id=7)
    new = Definition(
        (Field(1, "c", "int"), Field(2, "A", "int")),
        Index("PRIMARY", (2, 1)),
        (Reference("r", (1,), ("d", "p"), ("id",), "cascade", None),),
    )
    carried = carry_over(old, new)
    assert [(field.id, field.fill) for field in carried.fields] == [(8, None), (4, Fill(1))]
    assert (carried.key_ids, carried.references[0].fields, carried.last_id) == ((4, 8), (8,), 8)


def test_same_rows_heeds_only_what_we_relied_on():
    field = Field(1, "e", "enum", charset="utf8mb4", labels=("a", None, "😀"))
    old = Definition((field,), Index("one", (1,)))

    def differing(**changes):
        return replace(old, fields=(replace(field, **changes),))

    assert same_rows(old, replace(old, key=Index("two", (1,))))
    assert same_rows(old, differing(default=Fill("a"), labels=("a", "?", None)))
    assert not same_rows(differing(default=Fill("a")), old)
    assert not same_rows(old, replace(old, key=None))
    for changes in ({"labels": ("b", None, "😀")}, {"labels": ("a", None, "😁")}, {"name": "f"}):
        assert not same_rows(old, differing(**changes))
