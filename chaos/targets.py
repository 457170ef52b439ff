"""What a trial replicates to: its server, the proxy in front of that, and its judge."""

import shutil
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from chaos.database import HOST, Database
from chaos.judge import Judge
from chaos.postgres_reader import PostgresReader
from chaos.proxy import Proxy
from chaos.server import kill_server, new_server
from chaos.state import State

TargetKind = Literal["delta", "postgres", "kafka"]

_END_TRANSACTION = (26).to_bytes(2)


@dataclass(frozen=True)
class Target:
    config: dict[str, object]
    judge: Judge
    proxy: Proxy | None = None
    crash: Callable[[], None] | None = None
    """Kills its server, and returns once that is up again."""


def open_target(
    stack: ExitStack, kind: TargetKind, folder: Path, source: Database, state: State
) -> Target:
    if kind == "delta":
        return Target({"url": "lake"}, Judge(source, state))
    return {"postgres": _postgres, "kafka": _kafka}[kind](stack, folder, source, state)


def _postgres(stack: ExitStack, folder: Path, source: Database, state: State) -> Target:
    server = stack.enter_context(new_server("postgres"))
    stack.callback(shutil.copy, server.log, folder / "target.log")
    database = Database("postgres", server.port, "postgres")
    proxy = Proxy(server.port, is_commit=lambda request: request.endswith(b"COMMIT\0"))
    stack.callback(proxy.close)
    reader = PostgresReader(source, state, database)
    reader.start()
    stack.callback(reader.stop)

    def crash() -> None:
        kill_server(server)
        server.start()

    # In the clear, so that the proxy can see rows.
    config: dict[str, object] = {"url": database.url(proxy.port), "tls": {"mode": "disable"}}
    return Target(config, reader, proxy, crash)


def _kafka(stack: ExitStack, folder: Path, source: Database, state: State) -> Target:
    from benchmarks.debezium.servers import Broker, free_ports
    from chaos.kafka_reader import PREFIX, KafkaReader

    direct, port = free_ports(2)
    # A request begins with its length, and then its kind.
    proxy = Proxy(port, is_commit=lambda request: request[4:6] == _END_TRANSACTION)
    stack.callback(proxy.close)
    # A client goes wherever the broker says, so the product gets a listener of its own.
    protocols = (f"{name}:PLAINTEXT" for name in ("PLAINTEXT", "CONTROLLER", "DIRECT", "PROXIED"))
    broker = Broker(
        folder,
        {
            "listeners": f"DIRECT://{HOST}:{direct},PROXIED://{HOST}:{port}",
            "advertised.listeners": f"DIRECT://{HOST}:{direct},PROXIED://{HOST}:{proxy.port}",
            "inter.broker.listener.name": "DIRECT",
            "listener.security.protocol.map": ",".join(protocols),
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
        },
    )
    reader = KafkaReader(source, state, f"{HOST}:{direct}")
    running = [broker.start()]
    stack.callback(lambda: running[-1].kill())
    reader.await_broker()

    def crash() -> None:
        running[-1].kill()
        running.append(broker.start())
        reader.await_broker()

    config: dict[str, object] = {
        "url": f"kafka://{HOST}:{proxy.port}/{PREFIX}",
        "format": "json_without_schemas",
        "partitions": 1,
        # In the clear, so that the proxy can see rows.
        "tls": {"mode": "disable"},
        "client": {"compression.type": "none"},
    }
    return Target(config, reader, proxy, crash)
