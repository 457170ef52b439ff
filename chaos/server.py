"""A throwaway server that can be killed, and then has every commit that it had shown."""

import signal

from cdc_assets.machine.mysql import ThrowawayMySql
from cdc_assets.machine.postgres import ThrowawayPostgres
from cdc_assets.machine.server import ThrowawayServer
from chaos import processes
from chaos.database import Kind

_PID_FILE = "postmaster.pid"
# What was written outlives a killed process, so PostgreSQL needs no fsync for that.
_POSTGRES = {"synchronous_commit": "on", "logical_decoding_work_mem": "64kB"}
_MYSQL = {
    "sync_binlog": "1",
    "innodb_flush_log_at_trx_commit": "1",
    "innodb_doublewrite": "ON",
    "pid_file": _PID_FILE,
}


def new_server(kind: Kind) -> ThrowawayServer:
    if kind == "postgres":
        return ThrowawayPostgres(settings=_POSTGRES)
    return ThrowawayMySql(kind, settings=_MYSQL)


def kill_server(server: ThrowawayServer) -> None:
    """Every process of it. `start` brings it back."""
    main = int((server.data / _PID_FILE).read_text().split()[0])
    # Stopped first, so that it neither starts a child nor hears of one's death.
    processes.send(signal.SIGSTOP, [main])
    processes.kill([*(child.pid for child in processes.running() if child.parent == main), main])
    server.stop(immediate=True)
