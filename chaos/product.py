"""The product under test: its configuration, and its `sync` processes."""

import os
import socket
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import yaml

from cdc_assets.replicator.project import Project
from chaos import bank, processes
from chaos.database import NAME

_ROOT = Path(__file__).resolve().parent.parent
STATE_FILE = Path(".cdc", "state.db")


@dataclass(frozen=True)
class Setup:
    plant: str | None = None
    always_spark: bool = False
    remote: str | None = None
    """A Spark Connect server. It is not ours, and so is never struck."""


class Sync:
    """One `cdc-assets sync`, in a session of its own, by which even its orphans are found."""

    def __init__(self, config: Path, log: Path, plant: str | None, *, follow: bool) -> None:
        self.log = log
        self._gate, theirs = socket.socketpair()
        self._turn, self._answers = 0, b""
        command = [sys.executable, "-m", "chaos.launcher", str(theirs.fileno()), plant or ""]
        command += ["sync", "--config", str(config), *(["--follow"] if follow else [])]
        with theirs, log.open("wb") as output:
            self.process = subprocess.Popen(
                command,
                cwd=_ROOT,
                env=os.environ | {"TMPDIR": str(config.parent / "tmp")},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.pid = self.process.pid

    def hold_at(self, point: str | None) -> None:
        """Also lets go the threads that are held so far."""
        self._turn, self._answers = self._turn + 1, b""
        with suppress(OSError):
            self._gate.sendall(f"{self._turn} {point or ''}\n".encode())

    def held(self) -> int:
        """How many threads wait at the point."""
        with suppress(OSError):
            self._answers += self._gate.recv(4096, socket.MSG_DONTWAIT)
        return self._answers.split().count(str(self._turn).encode())

    def family(self, name: str | None = None) -> list[int]:
        ours = (process for process in processes.running() if process.session == self.pid)
        return [process.pid for process in ours if name in (None, process.name)]

    def kill(self) -> None:
        """Python alone. Its JVM is left to notice."""
        self.process.kill()
        self.process.wait()

    def end(self) -> None:
        self.kill()
        while family := self.family():
            processes.kill(family)
        self._gate.close()


class Product:
    def __init__(
        self, folder: Path, source_url: str, target: dict[str, object], setup: Setup
    ) -> None:
        self.folder = folder
        self.plant = setup.plant
        self.config = folder / "cdc.yaml"
        self.followers: list[Sync] = []
        """Those that should be running."""
        self._started = 0
        self._unended: list[Sync] = []
        (folder / "tmp").mkdir()
        self.config.write_text(yaml.safe_dump(_settings(source_url, target, folder / "tmp", setup)))

    def start(self, *, follow: bool = True) -> Sync:
        self._started += 1
        log = self.folder / f"sync-{self._started:03}.log"
        self._unended.append(sync := Sync(self.config, log, self.plant, follow=follow))
        if follow:
            self.followers.append(sync)
        return sync

    def kill(self, sync: Sync) -> None:
        """Another takes its place, as under a supervisor."""
        sync.kill()
        self.followers.remove(sync)
        if not self.followers:
            self.start()

    def request_copy(self, table: str) -> None:
        store = Project.load(self.config).replicator(NAME).store
        store.request_copies(t.table_id for t in store.view().selected if t.name == table)
        store.database.close()

    def forget_ended(self) -> None:
        """The id of a session that has emptied may become someone else's."""
        for sync in self._unended.copy():
            if sync.process.poll() is not None and not sync.family():
                sync.end()
                self._unended.remove(sync)

    def close(self) -> None:
        for sync in self._unended:
            sync.end()


def _settings(
    source_url: str, target: dict[str, object], scratch: Path, setup: Setup
) -> dict[str, object]:
    # No JVM lives long enough here to earn back the optimising compiler's work. Going without
    # it shrinks the default code cache to less than Spark fills.
    java = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m"
    # A killed JVM leaves its temporary files behind.
    java += f' -XX:-UsePerfData "-Djava.io.tmpdir={scratch}"'
    replicator = {
        # In the clear, so that the proxy can see rows.
        "source": {"url": source_url, "tls": {"mode": "disable"}},
        "target": target,
        "tables": {"include": [f"*.{table}" for table in bank.COLUMNS]},
        "copy": {"chunk_rows": bank.ACCOUNTS},
    }
    local = {"master": "local[2]", "config": {"spark.driver.extraJavaOptions": java}}
    spark = {"remote": setup.remote} if setup.remote else local
    return {"spark": {**spark, "always": setup.always_spark}, "replicators": {NAME: replicator}}
