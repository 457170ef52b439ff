"""Processes that try for the lease of each state store that they are told."""

import subprocess
import sys
from pathlib import Path

_PROGRAM = """
import sys
from pathlib import Path
import alembic.command
from pydantic import SecretStr
from cdc_assets.state.database import Database
from cdc_assets.state.lease import Lease
from cdc_assets.state.store import Store

print("ready", flush=True)
for line in map(str.strip, sys.stdin):
    if line == "write":
        with lease.transaction():
            print("writing", flush=True)
            sys.stdin.readline()
        continue
    state = SecretStr(line) if "://" in line else Path(line)
    lease = Lease.acquire(Store(Database(state), "shop"))
    print("won" if lease else "lost", flush=True)
"""


class Contenders:
    def __init__(self, count):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        arguments = [sys.executable, "-c", _PROGRAM]
        self.processes = [subprocess.Popen(arguments, **pipes) for _ in range(count)]
        assert self._answers() == ["ready"] * count

    def contend(self, state):
        return self.tell(state if isinstance(state, Path) else state.get_secret_value())

    def tell(self, line):
        for process in self.processes:
            print(line, file=process.stdin)
        return self._answers()

    def close(self):
        for process in self.processes:
            with process:
                process.kill()

    def _answers(self):
        return sorted(process.stdout.readline().strip() for process in self.processes)
