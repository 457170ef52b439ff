"""Turns Spark's pages of stack trace into an error that a person can read."""

import re

from cdc_assets.model.errors import CdcError, TransientError
from cdc_assets.model.secrets import redact

_MAX_LINES = 3
_MAX_CHARACTERS = 600
_FRAME = re.compile(r"\s+at |\s*\.\.\. \d+ more|JVM stacktrace:|Driver stacktrace:")
_GRPC = re.compile(r'status = StatusCode\.(\w+)\s+details = "(.*)"')
_PYTHON_FRAMES = re.compile(r"Traceback \(most recent call last\):\n(?:[ \t].*\n)+")


def explain(error: Exception) -> CdcError:
    if isinstance(error, CdcError):
        return error
    cause = cause_of(error)
    if "OutOfMemoryError" in cause or "OUT_OF_MEMORY" in cause:
        remedy = (
            "Raise spark.driver.memory under spark.config (on a cluster, spark.executor.memory),"
            " or lower batch.max_bytes."
        )
    else:
        remedy = "It is tried again. If it keeps failing, Spark's log has the details."
    return TransientError("spark_failed", f"Spark failed: {cause}", remedy)


def cause_of(error: Exception) -> str:
    text = redact(full_text(error))
    if found := _GRPC.search(text):
        return f"{found[1]}: {found[2]}"[:_MAX_CHARACTERS]
    return _root_cause(text) or type(error).__name__


def full_text(error: BaseException) -> str:
    """The message and the JVM's chain of causes, which PySpark leaves out of `str`."""
    try:
        # Spark Connect spells it the second way.
        trace = getattr(error, "_stackTrace", None) or getattr(error, "_stacktrace", None)
        return f"{error}\n{trace or ''}"
    except Exception:
        # Both ask the JVM, which may be what died.
        return f"{type(error).__name__}: Spark's JVM does not answer."


def _root_cause(trace: str) -> str:
    if "Traceback (most recent call last):" in trace:
        trace = _PYTHON_FRAMES.split(trace)[-1]
    else:
        trace = trace.rpartition("\nCaused by: ")[2]
    lines = []
    for line in trace.strip().splitlines()[:_MAX_LINES]:
        if not line.strip() or _FRAME.match(line):
            break
        lines.append(line.removeprefix(": ").strip())
    return " ".join(lines)[:_MAX_CHARACTERS]
