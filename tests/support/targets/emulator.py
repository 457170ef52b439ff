"""Emulators that are Python programs. Each has an environment of its own, since they conflict."""

import hashlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from cdc_assets.machine.cache import cache_dir, populate
from cdc_assets.machine.server import HOST, ThrowawayServer
from cdc_assets.model.errors import CdcError


def python_with(requirements):
    """An interpreter that has just the packages which that file pins."""

    def fill(folder):
        venv.create(folder, symlinks=True)
        pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python", "install"]
        options = ["--quiet", "--disable-pip-version-check", "--no-compile", "--no-deps"]
        subprocess.run([*pip, *options, "--requirement", requirements], check=True)

    digest = hashlib.sha256(requirements.read_bytes() + sys.version.encode()).hexdigest()[:12]
    name = f"{requirements.parent.name}-{requirements.stem}-{digest}"
    return populate(cache_dir() / name, fill) / "bin" / "python"


class Emulator(ThrowawayServer):
    """Runs `launch.py HOST PORT` of a kit's folder, with that folder's `emulator.txt`."""

    _CLEAN_STOP = signal.SIGTERM
    _IMMEDIATE_STOP = signal.SIGKILL
    _STOP_SECONDS = 10

    def __init__(self, kit_folder):
        super().__init__(Path(tempfile.mkdtemp(prefix="cdc-emulator-")), True, "emulator.log", {})
        self._kit_folder = kit_folder

    def _make_data(self):
        self.data.mkdir()

    def _serve(self):
        python = python_with(self._kit_folder / "emulator.txt")
        with self.log.open("ab") as log:
            return subprocess.Popen(
                [python, "-I", self._kit_folder / "launch.py", HOST, str(self.port)],
                env={"PATH": os.defpath, "HOME": str(self.data), "TMPDIR": str(self.data)},
                cwd=self.data,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def _is_ready(self, server):
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0

    def _not_started(self):
        message = f"The emulator of {self._kit_folder.name} did not start:\n{self._log_tail()}"
        return CdcError("no_emulator", message, "See its log.")
