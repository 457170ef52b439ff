"""Runs the command that gives a short-lived password."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from pydantic import SecretStr

from cdc_assets.model.errors import TransientError
from cdc_assets.model.secrets import conceal

_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class PasswordCommand:
    """It is pickled into Spark's tasks, so that each connection gets a fresh password."""

    command: SecretStr | tuple[SecretStr, ...]
    """A line for the shell, or a program and its arguments."""
    folder: Path | None
    section: str = "source"

    def run(self) -> str:
        command = self.command
        words = ("/bin/sh", "-c", command) if isinstance(command, SecretStr) else command
        try:
            done = subprocess.run(
                [word if isinstance(word, str) else word.get_secret_value() for word in words],
                # A cluster's workers need not have the configuration's folder.
                cwd=self.folder if self.folder and self.folder.is_dir() else None,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise self._failed(f"did not end within {_TIMEOUT_SECONDS} seconds") from None
        except OSError as error:
            raise self._failed(f"could not be run: {error.strerror}") from None
        # What a failed command prints may hold a secret that we do not know, so it is not shown.
        if done.returncode:
            raise self._failed(f"ended with status {done.returncode}")
        if not (password := done.stdout.decode(errors="replace").rstrip("\r\n")):
            raise self._failed("printed nothing")
        conceal(password, short_lived=True)
        return password

    def _failed(self, how: str) -> TransientError:
        return TransientError(
            "password_command",
            f"`{self.section}.password_command` {how}.",
            "Run it by hand, as this user. It must print the password and nothing else.",
        )
