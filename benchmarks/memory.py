"""The peak memory of some processes and all their descendants."""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Self

import psutil

_SAMPLE_SECONDS = 0.1
# Reading PSS walks the page tables, on the cores being measured. So it is read only when the
# cheap RSS has grown by this factor, or after this long.
_GROWTH = 1.02
_STALE_SECONDS = 3


def family(roots: Iterable[int]) -> set[psutil.Process]:
    found = set()
    for pid in roots:
        with suppress(psutil.NoSuchProcess):
            root = psutil.Process(pid)
            found |= {root, *root.children(recursive=True)}
    return found


class PeakMemory:
    """Sums PSS, which divides a shared page among its users, so that forks count it once."""

    def __init__(self, roots: Callable[[], list[int]]) -> None:
        self.megabytes = 0.0
        self._roots = roots
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._sample, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self._thread.join()

    def _sample(self) -> None:
        earlier: set[psutil.Process] = set()
        last_rss, last_time = 0, 0.0
        while not self._done.wait(_SAMPLE_SECONDS):
            # Between vfork and exec a child shows all its parent's memory, so we wait a sample.
            current = family(self._roots())
            lasting, earlier = current & earlier, current
            rss = _total(lasting, lambda process: process.memory_info().rss)
            if rss > last_rss * _GROWTH or time.monotonic() > last_time + _STALE_SECONDS:
                pss = _total(lasting, lambda process: process.memory_full_info().pss)
                self.megabytes = max(self.megabytes, pss / 2**20)
                last_rss, last_time = rss, time.monotonic()


def _total(processes: Iterable[psutil.Process], size: Callable[[psutil.Process], int]) -> int:
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += size(process)
    return total
