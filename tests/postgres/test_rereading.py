"""Reading the catalogue again only when it has changed gives what reading it afresh does."""

from unittest.mock import patch

import psycopg

from cdc_assets.model.config import TablesConfig
from cdc_assets.sources.postgres import catalogue
from cdc_assets.sources.postgres.catalogue import read_tables as read_afresh
from cdc_assets.sources.postgres.connection import major_version

START = """
CREATE ROLE {0}_reader; CREATE ROLE {0}_owner; GRANT USAGE ON SCHEMA public TO {0}_reader;
CREATE SCHEMA s; GRANT USAGE ON SCHEMA s TO {0}_reader; CREATE TYPE s.mood AS ENUM ('ok');
CREATE TABLE s.u (id int NOT NULL, m s.mood); ALTER TABLE s.u OWNER TO {0}_owner;
CREATE TABLE p (id int) PARTITION BY LIST (id); CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
CREATE TABLE p2 (id int); CREATE PUBLICATION pub
"""
CHANGES = [
    "ALTER TABLE t ADD w int DEFAULT 3",
    "ALTER TABLE t RENAME w TO x",
    "ALTER TABLE t ALTER v TYPE varchar",
    "ALTER TABLE t DROP x",
    "ALTER TABLE t RENAME TO t2",
    "TRUNCATE t2",
    "ALTER TABLE t2 DROP CONSTRAINT t_pkey",
    "ALTER TABLE t2 ADD PRIMARY KEY (id)",
    "ALTER TABLE t2 REPLICA IDENTITY FULL",
    "CREATE UNIQUE INDEX i ON s.u (id); ALTER TABLE s.u REPLICA IDENTITY USING INDEX i",
    "DROP INDEX s.i",
    "ALTER TYPE s.mood RENAME TO feeling",
    "ALTER TYPE s.feeling ADD VALUE 'sad'",
    "ALTER TABLE s.u ADD n s.feeling DEFAULT 'ok'",
    "ALTER TYPE s.feeling RENAME VALUE 'ok' TO 'fine'",
    "ALTER PUBLICATION pub ADD TABLE t2",
    "ALTER PUBLICATION pub DROP TABLE t2",
    "ALTER TABLE p ATTACH PARTITION p2 FOR VALUES IN (2)",
    "CREATE TABLE p3 PARTITION OF p FOR VALUES IN (3)",
    "ALTER TABLE p3 SET UNLOGGED",
    "ALTER TABLE p DETACH PARTITION p1",
    "DROP TABLE p3",
    "GRANT SELECT ON t2 TO {0}_reader",
    "ALTER TABLE t2 ENABLE ROW LEVEL SECURITY",
    "ALTER ROLE {0}_reader BYPASSRLS",
    "GRANT {0}_owner TO {0}_reader",
    "REVOKE USAGE ON SCHEMA s FROM {0}_reader",
    "ALTER SCHEMA s RENAME TO z",
    "CREATE TABLE fresh (id int)",
    "DROP TABLE fresh",
    "DROP PUBLICATION pub; CREATE PUBLICATION pub FOR ALL TABLES",
    "DROP PUBLICATION pub; CREATE PUBLICATION pub",
]
SINCE_15 = ["ALTER PUBLICATION pub ADD TABLES IN SCHEMA z"]


def test_every_change_is_seen_and_writes_cause_no_reading(follower):
    with psycopg.connect(follower.database.url, autocommit=True) as connection:
        name = connection.info.dbname
        follower.sql(START.format(name))
        connection.execute(f"SET ROLE {name}_reader")
        rereading = catalogue.Rereading(connection, "pub")

        def read(known):
            oids = list(catalogue.list_tables(connection, TablesConfig()))
            tables = rereading.read(oids, known)
            assert tables == read_afresh(connection, oids, "pub", {})
            return tables

        known = read({})
        for change in CHANGES + (SINCE_15 if major_version(connection) >= 15 else []):
            read(known)
            follower.sql("INSERT INTO p2 VALUES (2)")
            with patch.object(catalogue, "read_tables", side_effect=AssertionError):
                read(known)
            follower.sql(change.format(name))
            before, known = known, read(known)
            assert known != before, change
