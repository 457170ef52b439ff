"""Tries a cluster before any work is given to it, and names all that it lacks in one message."""

import json
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack
from typing import Any, TypeVar

from pyspark.sql import SparkSession
from pyspark.sql.functions import udf
from pyspark.sql.types import StringType

from cdc_assets.model.config import SparkConfig
from cdc_assets.model.errors import CdcError, stopped
from cdc_assets.model.secrets import redact
from cdc_assets.spark.failures import cause_of, full_text
from cdc_assets.spark.fence import fence_remedy, is_fenced
from cdc_assets.spark.link import Link
from cdc_assets.spark.needs import REFUSED, Needs
from cdc_assets.spark.settings import PYTHON_KEY
from cdc_assets.spark.sight import Meeting, meeting

T = TypeVar("T")
Lack = tuple[str, str]
"""What is wrong, and its remedy."""

# Once a task has run, the rest may be slow but must not hang, as on a stale mount.
_LEAST_SECONDS = 180.0
_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
_SHARE = (
    "Put staging and targets in an object store, or on a file system that this machine and every"
    " Spark machine mount at the same path and may all write."
)


def probe(link: Link, config: SparkConfig, needs: Needs, ending: threading.Event) -> None:
    spark, seconds = link.spark, config.wait_for_workers
    lacks = link.lacks()
    if needs.fence and not is_fenced(spark):
        lacks.append(("It would commit to S3 without conditional creates.", fence_remedy()))
    try:
        _within(seconds, ending, lambda: spark.range(0, 1, 1, 1).collect())
    except TimeoutError:
        lacks.append(
            (
                f"No executor took a task within {seconds:g} seconds.",
                "Start workers that have a free core and spark.executor.memory, and that can reach"
                " the driver. If another application holds every core, give each a"
                " spark.cores.max. For a slow cluster, raise `spark.wait_for_workers`.",
            )
        )
    else:
        seconds = max(seconds, _LEAST_SECONDS)
        with ExitStack() as stack:
            held = {name: stack.enter_context(meeting(at)) for at, name in needs.places.items()}
            meetings = {name: found for name, found in held.items() if found}
            try:
                lacks += _within(seconds, ending, lambda: list(_lacks(link, needs, meetings)))
            except TimeoutError:
                cause = f"Executors did not get through a trial within {seconds:g} seconds."
                lacks.append((cause, "Check their logs, and their way to staging and targets."))
    if lacks:
        causes, remedies = (" ".join(dict.fromkeys(part)) for part in zip(*lacks, strict=True))
        raise CdcError(REFUSED, redact(f"Spark at {link.address} is not ready. {causes}"), remedies)


def _lacks(link: Link, needs: Needs, meetings: dict[str, Meeting]) -> Iterator[Lack]:
    wanted = f"Python {_VERSION} with {', '.join(needs.libraries)}"
    install = f"Give every worker {wanted}, and name it in spark.pyspark.python under spark.config."
    reports, faults = _reports(link, needs, meetings)
    yield from ((fault, install) for fault in faults)
    for name, place in meetings.items():
        if cause := _unseen(link.spark, name, place, reports):
            yield f"Executors must share {name}, but {cause}.", _SHARE


def _reports(
    link: Link, needs: Needs, meetings: dict[str, Meeting]
) -> tuple[list[dict[str, Any]], list[str]]:
    """With the first Python that lacks nothing, which tasks then use. Else with the first one."""
    first = None
    for python in link.pythons():
        if python:
            link.spark.conf.set(PYTHON_KEY, python)
        try:
            reports = _visit(link, needs, meetings)
        except Exception as error:
            if not link.is_alive(link.spark):
                raise
            found: tuple[list[dict[str, Any]], list[str]] = [], [_unfit(error)]
        else:
            found = reports, list(_missing(reports))
        if not found[1]:
            link.python = python
            return found
        first = first or found
    assert first
    return first


def _visit(link: Link, needs: Needs, meetings: dict[str, Meeting]) -> list[dict[str, Any]]:
    libraries, modules = needs.libraries, needs.modules
    visitors = {name: place.visitor() for name, place in meetings.items()}

    # It is pickled whole and uses no Arrow, so that it runs on a Python that has nothing.
    def report(_: int) -> str:
        import importlib
        import socket
        import uuid

        missing: list[str] = []
        for names in (libraries, modules):
            for name in () if missing else names:
                try:
                    importlib.import_module(name)
                except Exception as error:
                    absent = error.name if isinstance(error, ModuleNotFoundError) else None
                    missing.append(absent or f"a working {name} ({str(error)[:120]})")
        visit = uuid.uuid4().hex
        unseen = {name: visitor(visit) for name, visitor in visitors.items()}
        where = {"host": socket.gethostname(), "python": sys.executable}
        return json.dumps(where | {"missing": missing, "visit": visit, "unseen": unseen})

    column = udf(report, StringType(), useArrow=False)("id")
    reports: list[dict[str, Any]] = []
    tried = 0
    # A task for each core reaches each idle executor. More of them may register meanwhile.
    while (cores := link.cores()) > tried:
        rows, tried = link.spark.range(0, cores, 1, cores).select(column).collect(), cores
        reports += [json.loads(row[0]) for row in rows]
    return reports


def _missing(reports: list[dict[str, Any]]) -> Iterator[str]:
    hosts: dict[tuple[str, str], set[str]] = {}
    for report in reports:
        if names := ", ".join(dict.fromkeys(report["missing"])):
            hosts.setdefault((report["python"], names), set()).add(report["host"])
    for (python, names), where in hosts.items():
        yield f"The workers' {python} on {_some(where)} lacks {names}."


def _unfit(error: Exception) -> str:
    text = full_text(error)
    if found := re.search(r'Cannot run program "([^"]*)"', text):
        return f"The workers cannot run {found[1]}."
    if found := re.search(r"PYTHON_VERSION_MISMATCH\D*(\d+\.\d+)", text):
        return f"The workers' Python is {found[1]}, and this one is {_VERSION}."
    return f"The workers' Python failed: {cause_of(error).rstrip('.')}."


def _unseen(
    spark: SparkSession, name: str, place: Meeting, reports: list[dict[str, Any]]
) -> str | None:
    if failed := [report for report in reports if report["unseen"][name]]:
        return f"those on {_some({r['host'] for r in failed})} {failed[0]['unseen'][name]}"
    wrote = [report for report in reports if report["unseen"][name] is None]
    if lost := {report["host"] for report in wrote if not place.was_visited(report["visit"])}:
        return f"what those on {_some(lost)} write there cannot be read here"
    try:
        # The JVMs have connectors of their own, and a Connect server is one more machine.
        spark.read.option("__globPaths__", "false").text(place.sign).collect()
    except Exception as error:
        return f"Spark cannot read there ({cause_of(error).replace(place.sign, 'a trial file')})"
    return None


def _some(hosts: set[str]) -> str:
    return ", ".join(sorted(hosts)[:3]) + (" and others" if len(hosts) > 3 else "")


def _within(seconds: float, ending: threading.Event, work: Callable[[], T]) -> T:
    """Work that outlasts the time ends when its session does."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="spark-probe", daemon=True).start()
    deadline = time.monotonic() + seconds
    while not wait([outcome], 0.1).done:
        if ending.is_set():
            raise stopped()
        if time.monotonic() > deadline:
            raise TimeoutError
    return outcome.result()
