"""A MySQL or MariaDB server that replicates from another."""

from contextlib import contextmanager

from cdc_assets.machine.mysql import ThrowawayMySql
from tests.support.sources import database_at

_FOLLOW = {
    "mysql": "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %s,"
    " SOURCE_USER = 'root', SOURCE_AUTO_POSITION = {gtids}",
    "mariadb": "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = %s,"
    " MASTER_USER = 'root', MASTER_USE_GTID = slave_pos",
}


@contextmanager
def spare_for(primary):
    """A server that is fit to be its replica, but is not yet."""
    settings = primary.settings | {"server_id": "2", "relay_log": "relay"}
    series = "8.0" if "8.0" in str(primary.program) else None
    with ThrowawayMySql(primary.flavour, series, settings) as spare:
        yield spare


def follow(replica, primary):
    change = _FOLLOW[primary.flavour].format(gtids=int(primary.settings.get("gtid_mode") == "ON"))
    database_at(replica.url()).sql(f"{change}; START REPLICA", [primary.port])
