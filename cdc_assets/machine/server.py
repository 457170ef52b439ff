"""What every throwaway database server has: a folder, a port, a log and a supervised process."""

import atexit
import shutil
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Self
from urllib.parse import quote

from cdc_assets.model.errors import CdcError

HOST = "127.0.0.1"
_START_SECONDS = 120

# `read` returns when our end of the pipe closes, which even a SIGKILL of this process does.
_WATCHDOG = 'read line; kill -"$1" "$2"; if [ -n "$3" ]; then sleep 2; rm -rf -- "$3"; fi'


class ThrowawayServer(ABC):
    """A server on a free loopback port. It dies with this process.

    Changes to `settings` apply at the next start.
    """

    _CLEAN_STOP: signal.Signals
    _IMMEDIATE_STOP: signal.Signals
    _STOP_SECONDS: int

    def __init__(
        self, folder: Path, temporary: bool, log_name: str, settings: Mapping[str, str]
    ) -> None:
        self._temporary = temporary
        self._folder = folder.absolute()
        self.data = self._folder / "data"
        self.log = self._folder / log_name
        self.settings = dict(settings)
        self.port = int(self.settings.pop("port", 0)) or _free_port()
        self._server: subprocess.Popen[bytes] | None = None
        self._watchdog: subprocess.Popen[bytes] | None = None
        atexit.register(self.close)

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def start(self) -> None:
        """Return once the server takes connections. After `stop`, data and port are the same."""
        if self._server is not None and self._server.poll() is None:
            return
        self.stop()
        self._folder.mkdir(parents=True, exist_ok=True)
        if not self.data.exists():
            self._make_data()
        self._server = server = self._serve()
        to_remove = str(self._folder) if self._temporary else ""
        stop = self._IMMEDIATE_STOP.name.removeprefix("SIG")
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, "sh", stop, str(server.pid), to_remove],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        deadline = time.monotonic() + _START_SECONDS
        while not self._is_ready(server):
            if server.poll() is not None or time.monotonic() > deadline:
                self.stop(immediate=True)
                raise self._not_started()
            time.sleep(0.02)

    def stop(self, immediate: bool = False) -> None:
        """Shut down and keep the data. `immediate` skips the checkpoint, as a crash would."""
        if self._server is not None:
            self._server.send_signal(self._IMMEDIATE_STOP if immediate else self._CLEAN_STOP)
            try:
                self._server.wait(self._STOP_SECONDS)
            except subprocess.TimeoutExpired:
                # A clean shutdown may wait for each replication client to confirm what it was sent.
                self._server.send_signal(self._IMMEDIATE_STOP)
                self._server.wait()
            self._server = None
        if self._watchdog is not None:
            self._watchdog.kill()
            self._watchdog.communicate()
            self._watchdog = None

    def close(self) -> None:
        """Stop, and remove the folder if it is a temporary one."""
        self.stop(immediate=self._temporary)
        if self._temporary:
            shutil.rmtree(self._folder, ignore_errors=True)
        atexit.unregister(self.close)

    @abstractmethod
    def _make_data(self) -> None: ...

    @abstractmethod
    def _serve(self) -> subprocess.Popen[bytes]: ...

    @abstractmethod
    def _is_ready(self, server: subprocess.Popen[bytes]) -> bool: ...

    @abstractmethod
    def _not_started(self) -> CdcError: ...

    def _url(self, scheme: str, database: str, user: str, password: str | None) -> str:
        login = quote(user, safe="")
        if password is not None:
            login += ":" + quote(password, safe="")
        return f"{scheme}://{login}@{HOST}:{self.port}/{quote(database, safe='')}"

    def _setting_arguments(self) -> list[str]:
        settings = {**self.settings, "port": self.port}
        return [f"--{name}={value}" for name, value in settings.items()]

    def _log_tail(self) -> str:
        return "\n".join(self.log.read_text(errors="replace").strip().splitlines()[-5:])


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])
