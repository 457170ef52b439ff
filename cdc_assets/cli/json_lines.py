"""Makes standard error one JSON object a line, whoever writes to it."""

import io
import json
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, suppress
from datetime import UTC, datetime
from typing import TextIO

from cdc_assets.model.secrets import redact

_streams: list[TextIO] = []
"""Where the lines really go: the last of these."""
_lock = threading.RLock()


def is_json() -> bool:
    return bool(_streams)


def emit(level: str, logger: str, message: str, **more: str) -> None:
    line = {
        "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "level": level,
        "logger": logger,
        # Before JSON escapes a secret into something that is no longer found.
        **{key: redact(value) for key, value in ({"message": message} | more).items()},
    }
    with _lock, suppress(OSError, ValueError):
        stream = _streams[-1] if _streams else sys.__stderr__
        if stream:
            stream.write(json.dumps(line) + "\n")
            stream.flush()


class _Stray(io.TextIOBase):
    """Takes what a library, a warning or the parser of arguments prints."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self._rest = ""

    def write(self, text: str) -> int:
        with _lock:
            lines, _, self._rest = (self._rest + text).rpartition("\n")
        if lines.strip():
            emit("ERROR" if lines.startswith("Error: ") else "WARNING", "stderr", lines.strip("\n"))
        return len(text)

    def writable(self) -> bool:
        return True


@contextmanager
def json_stderr(*, children: bool = False) -> Iterator[None]:
    """With `children`, also what the processes that we start write, such as Spark's JVM."""
    with ExitStack() as stack:
        if not _streams:
            _streams.append(sys.stderr)
            stack.callback(_streams.pop)
            stray = _Stray()
            stack.enter_context(redirect_stderr(stray))
            stack.callback(stray.write, "\n")
        if children and _streams[-1] is sys.__stderr__:
            _take_over_the_descriptor()
        yield


def _take_over_the_descriptor() -> None:
    """For good, since a child keeps what it inherits, and may write for as long as we live."""
    real = os.fdopen(os.dup(2), "w")
    reading, writing = os.pipe()
    os.dup2(writing, 2)
    os.close(writing)
    # One for the block to remove as it ends, and one that stays.
    _streams[:] = [real, real]

    def relay() -> None:
        with os.fdopen(reading, errors="replace") as lines:
            for line in lines:
                if line.strip():
                    emit("DEBUG", "stderr", line.rstrip())

    threading.Thread(target=relay, name="stderr", daemon=True).start()
