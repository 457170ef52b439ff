"""Turns Ctrl-C and SIGTERM into an orderly exit."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import NoReturn

_PARTING_SECONDS = 15.0


class Interrupted(SystemExit):
    """Its code is the shell's for that signal: 130 or 143."""

    code: int


def _interrupt(number: int, frame: FrameType | None) -> None:
    raise Interrupted(128 + number)


@contextmanager
def interruptible() -> Iterator[None]:
    """Does nothing off the main thread, which alone may handle signals."""
    on_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main else ()
    before = {number: signal.signal(number, _interrupt) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


def exit_soon(code: int) -> None:
    """Python would wait for ever for a thread that hangs on a target which no one awaited."""
    timer = threading.Timer(_PARTING_SECONDS, exit_now, [code])
    timer.daemon = True
    timer.start()


def exit_now(code: int) -> NoReturn:
    """Waits neither for a Spark that is still starting nor for the threads that wait for it.

    That is no worse than a kill, which is safe at any moment, and the JVM ends with us.
    """
    try:
        sys.stdout.flush()
    finally:
        os._exit(code)
