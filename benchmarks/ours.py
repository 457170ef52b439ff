"""Our route: the `cdc-assets` command, as a user runs it."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import yaml

from benchmarks.memory import family
from benchmarks.sources import Source
from benchmarks.workload import TABLE

_STOP_SECONDS = 60
_FINISH_SECONDS = 1800


class Ours:
    def __init__(self, source: Source, folder: Path) -> None:
        self.environment = dict(os.environ)
        # `up` would keep its runs there, among the user's own.
        self.environment.pop("DAGSTER_HOME", None)
        self._tables = folder / "lake" / source.schema
        self.location = self.location_of(TABLE)
        self._config, self._log = folder / "cdc.yaml", folder / "output.log"
        self._replicator = {"source": {"url": source.url}, "target": {"url": "lake"}}
        folder.mkdir(parents=True)
        self._configure(self._replicator)

    def shorten_interval(self) -> None:
        """The one departure from our defaults: a second's wait in each batch hides its cost."""
        self._configure(self._replicator | {"batch": {"interval": "10ms"}})

    def _configure(self, replicator: object) -> None:
        self._config.write_text(yaml.safe_dump({"replicators": {"bench": replicator}}))

    def location_of(self, table: str) -> Path:
        return self._tables / table

    def start(self, *command: str) -> None:
        program = Path(sys.executable).with_name("cdc-assets")
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                [program, *(command or ["sync"]), "--config", self._config],
                cwd=self._config.parent,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def pids(self) -> list[int]:
        return [self._process.pid] if self._process.poll() is None else []

    def check(self) -> None:
        if self._process.poll() is not None:
            raise self._ended()

    def finish(self) -> None:
        """Wait for a command that ends by itself."""
        if self._process.wait(_FINISH_SECONDS) != 0:
            raise self._ended()

    def stop(self) -> None:
        """Leaves nothing running on the next route's clock."""
        processes = family(self.pids())
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_STOP_SECONDS)
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()

    def run(self, *command: str) -> float:
        """Seconds from start to exit."""
        began = time.time()
        self.start(*command)
        try:
            self.finish()
            return time.time() - began
        finally:
            self.stop()

    def _ended(self) -> RuntimeError:
        tail = "\n".join(self._log.read_text(errors="replace").splitlines()[-15:])
        return RuntimeError(f"cdc-assets ended with status {self._process.returncode}:\n{tail}")
