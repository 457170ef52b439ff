"""The account that servers run under. Databases refuse root, so root runs them as `nobody`."""

import os
import pwd
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_DESCRIPTORS = Path("/proc/self/fd")


def is_root() -> bool:
    return os.geteuid() == 0


def server_options() -> dict[str, Any]:
    """The `subprocess` arguments that run a program under the server's account."""
    # The current folder may be closed to that account.
    options: dict[str, Any] = {"cwd": "/"}
    if is_root():
        nobody = pwd.getpwnam("nobody")
        options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
    return options


def server_can_reach(folder: Path) -> bool:
    command: list[str | Path] = ["/bin/sh", "-c", 'test -x "$1"', "sh", folder]
    return subprocess.run(command, **server_options()).returncode == 0


def make_server_folder(folder: Path) -> None:
    """Make a new folder that only the server's account can open."""
    folder.mkdir(mode=0o700)
    give_to_server(folder)


def make_temporary_server_folder(prefix: str) -> Path:
    """As `make_server_folder`, for a server that resolves its paths and so must reach them."""
    reachable = server_can_reach(Path(tempfile.gettempdir()))
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=None if reachable else "/tmp"))
    give_to_server(folder)
    return folder


def give_to_server(folder: Path) -> None:
    if is_root():
        nobody = pwd.getpwnam("nobody")
        for path in (*folder.rglob("*"), folder):
            os.chown(path, nobody.pw_uid, nobody.pw_gid)


@contextmanager
def opened_for_server(folder: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """A path by which a server can reach its `folder`, and the `subprocess` arguments for it.

    The folder's parents may be closed to `nobody`, as root's home is. An inherited descriptor
    leads past them, so none of their permissions has to change.
    """
    if not is_root() or not _DESCRIPTORS.is_dir() or server_can_reach(folder):
        yield folder, server_options()
        return
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield _DESCRIPTORS / str(descriptor), server_options() | {"pass_fds": [descriptor]}
    finally:
        os.close(descriptor)
