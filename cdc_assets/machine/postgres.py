"""PostgreSQL's programs, and a server to throw away, for the demo, tests and benchmarks."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from cdc_assets.machine import account, conda
from cdc_assets.machine.cache import server_cache_dir
from cdc_assets.machine.server import HOST, ThrowawayServer
from cdc_assets.model.errors import CdcError

_OLDEST_VERSION = 14
_FETCHED_VERSION = 17
_PROGRAMS = ("initdb", "postgres", "psql", "pgbench", "pg_recvlogical")
_SETTINGS = {
    "listen_addresses": HOST,
    "unix_socket_directories": "",
    "wal_level": "logical",
    "fsync": "off",
    "max_connections": "200",
    "max_replication_slots": "100",
    "max_wal_senders": "50",
}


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
        server_cache_dir(),
    )
    return prefix / "bin"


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


class ThrowawayPostgres(ThrowawayServer):
    """A server that is ready for logical replication.

    Given a `folder`, it keeps its data and log there and uses any data it finds. Otherwise it
    makes a temporary one, which `close` removes. With a `password` every login needs one; whether
    logins do is fixed when the data is first made.
    """

    _CLEAN_STOP = signal.SIGINT
    _IMMEDIATE_STOP = signal.SIGQUIT
    _STOP_SECONDS = 10

    def __init__(
        self,
        folder: Path | None = None,
        settings: Mapping[str, str] | None = None,
        version: int | None = None,
        password: str | None = None,
    ) -> None:
        self.bin = postgres_bin(version or _version_of_data(folder))
        self._password = password
        super().__init__(
            folder or Path(tempfile.mkdtemp(prefix="cdc-postgres-")),
            temporary=folder is None,
            log_name="postgres.log",
            settings={**_SETTINGS, **(settings or {})},
        )

    def url(self, database: str = "postgres", user: str = "postgres") -> str:
        return self._url("postgresql", database, user, self._password)

    def _serve(self) -> subprocess.Popen[bytes]:
        if self._password is not None:
            self._set_password(self._password)
        return self._launch("postgres", self.data, self._setting_arguments())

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

    def _not_started(self) -> CdcError:
        return self._failure("PostgreSQL did not start")

    def _failure(self, what: str) -> CdcError:
        return CdcError(
            "postgres_failed",
            f"{what}:\n{self._log_tail()}",
            f"Fix that cause, or set CDC_TEST_BIN to use another PostgreSQL than {self.bin}.",
        )


def _version_of_data(folder: Path | None) -> int | None:
    """Data opens only under the major version that made it."""
    if folder is None or not (marker := folder / "data" / "PG_VERSION").exists():
        return None
    return int(marker.read_text())
