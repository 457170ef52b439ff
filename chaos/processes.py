"""Finds the processes that ours have started, in Linux's /proc, and signals them by id."""

import os
import signal
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

PROC = Path("/proc")


@dataclass(frozen=True)
class Process:
    pid: int
    name: str
    parent: int
    session: int


def running() -> list[Process]:
    found = (_read(int(entry.name)) for entry in PROC.iterdir() if entry.name.isdigit())
    return [process for process in found if process]


def send(number: signal.Signals, pids: Iterable[int]) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def kill(pids: Collection[int]) -> None:
    """Returns once they are dead."""
    send(signal.SIGKILL, pids)
    while any(map(_read, pids)):
        time.sleep(0.01)


def _read(pid: int) -> Process | None:
    try:
        head, _, tail = (PROC / str(pid) / "stat").read_text(errors="replace").rpartition(")")
    except OSError:
        return None
    state, parent, _, session, *_ = tail.split()
    return (
        None if state in "ZX" else Process(pid, head.partition("(")[2], int(parent), int(session))
    )
