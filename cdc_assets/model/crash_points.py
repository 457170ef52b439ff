"""The moments between two durable writes, by name, so that a test can crash at each."""

from collections.abc import Callable
from typing import Literal

CrashPoint = Literal[
    "after_read",  # A batch's files are written, and the state does not name them.
    "before_acknowledge",  # The state names them, and the source has not been told.
    "before_write",  # A step is recorded and the lease is checked; the target lacks it.
    "mid_write",  # A target has sent rows of a step, and has not committed them.
    "after_write",  # The target has the step, and the state does not know.
    "after_merge",  # One table is merged, and others of the round may not be.
    "before_cut",  # Every table of the round is merged.
    "after_chunk",  # A chunk's file is written, and the state does not name it.
    "before_publish",  # Every chunk of a copy is recorded.
]

listeners: list[Callable[[CrashPoint], None]] = []
"""Empty, except under test."""


def passing(point: CrashPoint) -> None:
    for listener in listeners:
        listener(point)
