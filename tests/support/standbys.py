"""Physical copies of a throwaway PostgreSQL server."""

import subprocess

from cdc_assets.machine import account
from cdc_assets.machine.postgres import ThrowawayPostgres


def backup_of(primary, *options, settings=None):
    """A server that has not been started, whose data is the primary's as of now."""
    version = int((primary.data / "PG_VERSION").read_text())
    server = ThrowawayPostgres(settings=settings, version=version)
    program = [primary.bin / "pg_basebackup", "--checkpoint=fast", "--no-sync", *options]
    subprocess.run([*program, "--pgdata", server.data, "--dbname", primary.url()], check=True)
    account.give_to_server(server.data)
    return server


def standby_of(primary, *options, settings=None):
    return backup_of(primary, "--write-recovery-conf", *options, settings=settings)
