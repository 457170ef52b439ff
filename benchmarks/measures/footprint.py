"""What we hold while working, and what we start while not."""

import os
import shlex
from pathlib import Path

from benchmarks.lab import Lab
from benchmarks.measures import growth, race
from benchmarks.rig import Figures, prefixed
from benchmarks.workload import TABLE, TRANSACTION
from cdc_assets.machine.java import find_java


def memory(lab: Lab) -> Figures:
    """Each route's highest peak in the copy and the backlog; ours also under `sync --follow`."""
    phases = prefixed("copy", race.copy(lab)) | prefixed("backlog", race.backlog(lab))
    phases["follow.ours.peak_mb"] = growth.small_table(lab)["peak_mb"]
    peaks = {name: value for name, value in phases.items() if name.endswith(".peak_mb")}
    highest = {
        key: max(value for name, value in peaks.items() if name.endswith(key))
        for key in ("ours.peak_mb", "debezium.peak_mb")
        if f"backlog.{key}" in peaks
    }
    return peaks | highest


def idle(lab: Lab) -> Figures:
    with lab.tables("idle", {TABLE: 1_000}) as rig:
        ours = rig.ours()
        home, calls = rig.folder / "java", rig.folder / "java-calls"
        _make_recording_java(home, calls)
        path = f"{home / 'bin'}{os.pathsep}{ours.environment['PATH']}"
        ours.environment |= {"JAVA_HOME": str(home), "PATH": path}

        # `orders` alone may never need Spark. A table with no key does, so the recorder must fire.
        rig.source.execute("CREATE TABLE keyless AS SELECT generate_series(1, 10) AS n")
        rig.source.execute("ALTER TABLE keyless REPLICA IDENTITY FULL")
        rig.catch_up(ours)
        rig.source.execute("DELETE FROM keyless WHERE n = 1")
        rig.workload.write(TRANSACTION)
        rig.catch_up(ours)
        if not (working := len(calls.read_text())):
            raise RuntimeError("No JVM was seen in syncs that had work, so none could be seen now.")
        figures = {f"{command}.seconds": ours.run(command) for command in ("status", "sync")}
        return figures | {"working.jvms": working, "idle.jvms": len(calls.read_text()) - working}


def _make_recording_java(home: Path, calls: Path) -> None:
    """A JAVA_HOME whose `java` adds a character to `calls`, and then runs the real one."""
    real = find_java()
    (home / "bin").mkdir(parents=True)
    for entry in (*real.iterdir(), *(real / "bin").iterdir()):
        if entry not in (real / "bin", real / "bin" / "java"):
            (home / entry.relative_to(real)).symlink_to(entry)
    calls.touch()
    java = home / "bin" / "java"
    record, program = shlex.quote(str(calls)), shlex.quote(str(real / "bin" / "java"))
    java.write_text(f'#!/bin/sh\nprintf . >> {record}\nexec {program} "$@"\n')
    java.chmod(0o755)
