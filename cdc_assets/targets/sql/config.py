"""The keys of a target that is a server with a login."""

import re
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

from pydantic import SecretStr, ValidationInfo, model_validator

from cdc_assets.model.config import TargetConfig, TlsConfig
from cdc_assets.model.passwords import PasswordCommand

_URL = re.compile(
    r"(?P<scheme>[\w+.-]+://)(?:(?P<user>[^:/@?]*)(?::(?P<password>[^@/]*))?@)?"
    r"(?P<place>(?:(?:\[[^]@]*\]|[^:/?@,]*)(?::\d*)?,?)*+(?:/[^?@]*)?)(?:\?(?P<query>.*))?"
)
_SECRET = re.compile(r"(?i)password|secret|token|passcode|passphrase")


class LoginConfig(TargetConfig):
    """A password in `url` becomes `password`."""

    password: SecretStr | None = None
    password_command: SecretStr | tuple[SecretStr, ...] | None = None
    _folder: Path | None = None

    @model_validator(mode="before")
    @classmethod
    def _take_the_password(cls, value: Any) -> Any:
        if not isinstance(value, dict) or not isinstance(value.get("url"), str):
            return value
        value = dict(value)
        value["url"], password = without_password(value["url"])
        if password and not (value.get("password") or value.get("password_command")):
            value["password"] = password
        return value

    @model_validator(mode="after")
    def _one_password(self, info: ValidationInfo) -> Self:
        if self.password and self.password_command:
            raise ValueError("give `password` or `password_command`, not both")
        if info.context and "folder" in info.context:
            self._folder = Path(info.context["folder"]).resolve()
        return self

    def fresh_password(self) -> str | None:
        """For one new connection."""
        if self.password_command:
            return PasswordCommand(self.password_command, self._folder, "target").run()
        return self.password.get_secret_value() if self.password else None


class TlsLoginConfig(LoginConfig):
    tls: TlsConfig = TlsConfig()


def without_password(url: str) -> tuple[str, str | None]:
    """The URL and the password that it had. Raises ValueError, which quotes no part of it."""
    if not (found := _URL.fullmatch(url)):
        raise ValueError(
            "the URL's host or port cannot be told from its password; percent-encode any @ / ? or %"
            " in the password, or give it as `password`"
        )
    password, kept = found["password"], []
    for parameter in filter(None, (found["query"] or "").split("&")):
        key, has_value, text = parameter.partition("=")
        if unquote(key) == "password":
            password = text
        elif _SECRET.search(unquote(key)) or not has_value:
            raise ValueError(
                "the URL is stored and shown, so its parameters may hold no secret but `password`,"
                " and an & in that must be written %26"
            )
        else:
            kept.append(parameter)
    user = f"{found['user']}@" if found["user"] else ""
    query = "?" + "&".join(kept) if kept else ""
    return f"{found['scheme']}{user}{found['place']}{query}", password and unquote(password)
