"""PostgreSQL's programs, and a server to throw away, for the demo, tests and benchmarks."""

import atexit
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self
from urllib.parse import quote

from cdc_assets.machine import account, conda
from cdc_assets.machine.cache import cache_dir, system_cache_dir
from cdc_assets.model.errors import CdcError

_OLDEST_VERSION = 14
_FETCHED_VERSION = 17
_PROGRAMS = ("initdb", "postgres", "psql", "pgbench", "pg_recvlogical")
_HOST = "127.0.0.1"
_START_SECONDS = 120
_STOP_SECONDS = 10
_SETTINGS = {
    "listen_addresses": _HOST,
    "unix_socket_directories": "",
    "wal_level": "logical",
    "fsync": "off",
    "max_connections": "200",
    "max_replication_slots": "100",
    "max_wal_senders": "50",
}

# `read` returns when our end of the pipe closes, which even a SIGKILL of this process does.
_WATCHDOG = 'read line; kill -QUIT "$1"; if [ -n "$2" ]; then sleep 2; rm -rf -- "$2"; fi'


def postgres_bin(version: int | None = None) -> Path:
    """The folder of PostgreSQL's programs: the machine's if they suit, else conda-forge's.

    `version` asks for exactly that major version. Without it, any from 14 on will do.
    """
    for folder in _machine_folders():
        found = _version_in(folder)
        if found and (found == version if version else found >= _OLDEST_VERSION):
            return folder
    prefix = conda.install(
        f"postgresql={version or _FETCHED_VERSION}",
        "Or install PostgreSQL yourself, and set CDC_TEST_BIN to the folder that holds initdb.",
        _cache_for_servers(),
    )
    return prefix / "bin"


def _cache_for_servers() -> Path:
    """A server reads its libraries and time zones by absolute path, so it must reach them."""
    own = cache_dir()
    if not account.is_root():
        return own
    # A folder that cannot be made is reported when it is filled.
    with suppress(OSError):
        own.mkdir(parents=True, exist_ok=True)
    if account.server_can_reach(own):
        return own
    shared = system_cache_dir()
    with suppress(OSError):
        shared.mkdir()
        shared.chmod(0o755)
    return shared


def _machine_folders() -> Iterator[Path]:
    for chosen in os.environ.get("CDC_TEST_BIN", "").split(os.pathsep):
        if chosen:
            yield Path(chosen).absolute()
    if initdb := shutil.which("initdb"):
        # Often only some of the programs are linked into PATH.
        yield Path(initdb).resolve().parent
    yield from sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)


def _version_in(folder: Path) -> int | None:
    """The major version, if every program is there and the server's account can run them."""
    if not all(os.access(folder / program, os.X_OK) for program in _PROGRAMS):
        return None
    try:
        banner = subprocess.run(
            [folder / "postgres", "--version"],
            capture_output=True,
            text=True,
            **account.server_options(),
        ).stdout
    except OSError:
        return None
    match = re.search(r"\(PostgreSQL\) (\d+)", banner)
    return int(match[1]) if match else None


class ThrowawayPostgres:
    """A server on a free loopback port, ready for logical replication. It dies with this process.

    Given a `folder`, it keeps its data and log there and uses any data it finds. Otherwise it
    makes a temporary one, which `close` removes. With a `password` every login needs one; whether
    logins do is fixed when the data is first made. Changes to `settings` apply at the next start.
    """

    def __init__(
        self,
        folder: Path | None = None,
        settings: Mapping[str, str] | None = None,
        version: int | None = None,
        password: str | None = None,
    ) -> None:
        self.bin = postgres_bin(version or _version_of_data(folder))
        self._temporary = folder is None
        self._folder = (folder or Path(tempfile.mkdtemp(prefix="cdc-postgres-"))).absolute()
        self.data = self._folder / "data"
        self.log = self._folder / "postgres.log"
        self.settings = {**_SETTINGS, **(settings or {})}
        self.port = int(self.settings.pop("port", 0)) or _free_port()
        self._password = password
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

    def url(self, database: str = "postgres", user: str = "postgres") -> str:
        login = quote(user, safe="")
        if self._password is not None:
            login += ":" + quote(self._password, safe="")
        return f"postgresql://{login}@{_HOST}:{self.port}/{quote(database, safe='')}"

    def start(self) -> None:
        """Return once the server takes connections. After `stop`, data and port are the same."""
        if self._server is not None and self._server.poll() is None:
            return
        self.stop()
        self._folder.mkdir(parents=True, exist_ok=True)
        if not self.data.exists():
            self._make_data()
        if self._password is not None:
            self._set_password(self._password)
        self._server = server = self._launch("postgres", self.data, self._setting_arguments())
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, "sh", str(server.pid), self._folder_to_remove()],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        deadline = time.monotonic() + _START_SECONDS
        while not self._is_ready(server):
            if server.poll() is not None or time.monotonic() > deadline:
                self.stop(immediate=True)
                raise self._failure("PostgreSQL did not start")
            time.sleep(0.02)

    def stop(self, immediate: bool = False) -> None:
        """Shut down and keep the data. `immediate` skips the checkpoint, as a crash would."""
        if self._server is not None:
            self._server.send_signal(signal.SIGQUIT if immediate else signal.SIGINT)
            try:
                self._server.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                # A clean shutdown waits for each replication client to confirm what it was sent.
                self._server.send_signal(signal.SIGQUIT)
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

    def _folder_to_remove(self) -> str:
        return str(self._folder) if self._temporary else ""

    def _make_data(self) -> None:
        # Renamed at the end, so that a kill never leaves half a cluster under the real name.
        unfinished = self.data.with_suffix(".new")
        shutil.rmtree(unfinished, ignore_errors=True)
        account.make_server_folder(unfinished)
        method = "trust" if self._password is None else "scram-sha-256"
        arguments = ["--username=postgres", "--encoding=UTF8", "--no-locale", "--no-sync"]
        arguments += ["--auth-local=reject", f"--auth-host={method}"]
        self._run("initdb", unfinished, arguments, "", "initdb failed")
        unfinished.rename(self.data)

    def _set_password(self, password: str) -> None:
        # Single-user mode needs no old password, and keeps the new one off disks and command lines.
        literal = "".join(f"\\+{ord(character):06X}" for character in password)
        self._run(
            "postgres",
            self.data,
            ["--single", *self._setting_arguments(), "--exit_on_error=on", "postgres"],
            f"ALTER ROLE postgres PASSWORD U&'{literal}'\n",
            "PostgreSQL did not start",
        )

    def _setting_arguments(self) -> list[str]:
        settings = {**self.settings, "port": self.port}
        return [f"--{name}={value}" for name, value in settings.items()]

    def _run(self, program: str, data: Path, arguments: list[str], text: str, failed: str) -> None:
        process = self._launch(program, data, arguments, stdin=subprocess.PIPE)
        process.communicate(text.encode())
        if process.returncode != 0:
            raise self._failure(failed)

    def _launch(
        self, program: str, data: Path, arguments: list[str], stdin: int = subprocess.DEVNULL
    ) -> subprocess.Popen[bytes]:
        # The user's PG* variables are meant for some other server.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PG")}
        with account.opened_for_server(data) as (path, options), self.log.open("ab") as log:
            return subprocess.Popen(
                [self.bin / program, *arguments],
                env=environment | {"PGDATA": str(path), "LC_ALL": "C"},
                stdin=stdin,
                stdout=log,
                stderr=log,
                # Ctrl-C must reach the server's clients first, so that they can clean up.
                start_new_session=True,
                **options,
            )

    def _is_ready(self, server: subprocess.Popen[bytes]) -> bool:
        try:
            lines = (self.data / "postmaster.pid").read_text().splitlines()
        except FileNotFoundError:
            return False
        # The first line is the process id, which tells a stale file; the eighth is the status.
        return len(lines) >= 8 and lines[0] == str(server.pid) and lines[7].strip() == "ready"

    def _failure(self, what: str) -> CdcError:
        tail = "\n".join(self.log.read_text(errors="replace").strip().splitlines()[-5:])
        return CdcError(
            "postgres_failed",
            f"{what}:\n{tail}",
            f"Fix that cause, or set CDC_TEST_BIN to use another PostgreSQL than {self.bin}.",
        )


def _version_of_data(folder: Path | None) -> int | None:
    """Data opens only under the major version that made it."""
    if folder is None or not (marker := folder / "data" / "PG_VERSION").exists():
        return None
    return int(marker.read_text())


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind((_HOST, 0))
        return int(probe.getsockname()[1])
