import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from cdc_assets.model.errors import CdcError, LeaseLostError
from cdc_assets.state import tables
from cdc_assets.state.database import FORMATS, Database
from cdc_assets.state.lease import Lease, is_live
from cdc_assets.state.store import Store

CONTENDER = """
import sys
from pathlib import Path
import alembic.command
from cdc_assets.state.database import Database
from cdc_assets.state.lease import Lease
from cdc_assets.state.store import Store

print("ready", flush=True)
for folder in sys.stdin:
    lease = Lease.acquire(Store(Database(Path(folder.strip())), "shop"))
    print("won" if lease else "lost", flush=True)
"""


@pytest.fixture
def store(tmp_path):
    with closing(Database(tmp_path / "state")) as database:
        yield Store(database, "shop")


@pytest.fixture
def contenders():
    """Starts processes that try for the lease of each state folder they are told."""
    started = []

    def start(count):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        arguments = [sys.executable, "-c", CONTENDER]
        started.extend(subprocess.Popen(arguments, **pipes) for _ in range(count))
        assert [process.stdout.readline() for process in started] == ["ready\n"] * count
        return started

    yield start
    for process in started:
        with process:
            process.kill()


def contend(processes, folder):
    for process in processes:
        print(folder, file=process.stdin)
    return sorted(process.stdout.readline().strip() for process in processes)


def alter(store, statement):
    with closing(sqlite3.connect(store.database.file, timeout=10)) as connection, connection:
        connection.execute(statement)


def test_migrations_build_the_declared_tables(store):
    with store.database.read() as connection:
        context = MigrationContext.configure(connection, opts={"compare_server_default": True})
        assert compare_metadata(context, tables.metadata) == []


def test_formats_list_every_migration():
    config = Config()
    config.set_main_option("script_location", "cdc_assets.state:migrations")
    newest_first = ScriptDirectory.from_config(config).walk_revisions()
    assert tuple(script.revision for script in newest_first) == FORMATS[::-1]


def test_first_format_opens_with_all_its_rows(store):
    store.database.folder.mkdir()
    engine = sa.create_engine(f"sqlite:///{store.database.file}")
    samples = {str: "text", int: 7, float: 0.5, bool: True}
    first = sa.MetaData()
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "cdc_assets.state:migrations")
        command.upgrade(config, "1")
        first.reflect(connection, only=list(tables.metadata.tables))
        for table in first.tables.values():
            row = {column.name: samples.get(column.type.python_type, [1]) for column in table.c}
            connection.execute(table.insert().values(row))
        before = [connection.execute(table.select()).all() for table in first.tables.values()]
    engine.dispose()

    with store.database.read() as connection:
        after = [connection.execute(table.select()).all() for table in first.tables.values()]
    assert after == before
    [file], _ = Store(store.database, "text").staged("text", 0, 7)
    assert (file.inserts, file.cascades) == (7, 0)


def test_reading_a_store_that_does_not_exist_creates_nothing(store):
    assert not store.view().tables
    assert (store.bookmark().offset, store.cut(), store.holder()) == (None, None, None)
    assert not store.database.folder.exists()


def test_newer_format_is_refused_and_left_as_it_is(store):
    store.set_paused(True)
    alter(store, "UPDATE alembic_version SET version_num = '999'")
    store.database.close()
    before = store.database.file.read_bytes()
    with closing(Database(store.database.folder)) as database, pytest.raises(CdcError) as raised:
        Store(database, "shop").set_paused(False)
    assert raised.value.problem.code == "newer_state"
    assert store.database.file.read_bytes() == before


def test_file_that_is_no_database_is_reported(store):
    store.database.folder.mkdir()
    store.database.file.write_text("not a database\n" * 100)
    with pytest.raises(CdcError, match="restore it from a backup"):
        store.view()


def test_lease_has_one_holder_for_each_replicator_until_released(store):
    lease = Lease.acquire(store, "first")
    assert Lease.acquire(store) is None
    assert store.holder().label == "first"
    Lease.acquire(Store(store.database, "other")).release()
    lease.release()
    assert not is_live(store.holder())
    with pytest.raises(LeaseLostError):
        lease.check()
    Lease.acquire(store).release()


def test_lapsed_lease_is_taken_over_and_its_holder_fenced(store, monkeypatch):
    monkeypatch.setattr(Lease, "_renew", lambda lease: None)
    stale = Lease.acquire(store)
    alter(store, "UPDATE leases SET expires_at = 1")
    successor = Lease.acquire(store)
    with pytest.raises(LeaseLostError), stale.transaction() as transaction:
        transaction.update(tables.replicators, {}, source_offset="0/1")
    assert stale.lost
    assert store.bookmark().offset is None
    stale.release()
    assert is_live(store.holder())
    successor.check()


def test_killed_holders_lease_is_free_at_once(store, contenders):
    [holder] = contenders(1)
    assert contend([holder], store.database.folder) == ["won"]
    assert Lease.acquire(store) is None
    holder.kill()
    holder.wait()
    Lease.acquire(store).release()


def test_processes_that_open_a_new_store_at_once_agree_on_one_holder(tmp_path, contenders):
    processes = contenders(3)
    for attempt in range(15):
        assert contend(processes, tmp_path / str(attempt)) == ["lost", "lost", "won"]
