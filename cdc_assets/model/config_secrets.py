"""Names the configuration's secrets to `redact`, before anything can use them."""

import re
import shlex
from urllib.parse import unquote

from pydantic import BaseModel, SecretStr

from cdc_assets.model.config import Config
from cdc_assets.model.secrets import conceal

UNUSED = "unused"
"""Stands for a secret where nothing will connect."""

_PASSWORDS = re.compile(r"://[^:/@]*:([^@]*)@|[?&]\w*password=([^&]*)")
# A shorter path or command is no token, and concealing it would garble ordinary words.
_SHORTEST_TOKEN = 12
_PLAIN_PARAMETERS = ("use_ssl", "user_id", "user_agent", "session_id")


def conceal_secrets(config: Config) -> None:
    sources = [replicator.source for replicator in config.replicators.values()]
    for url in (config.state, config.alerts.webhook, *(source.copy_url for source in sources)):
        if isinstance(url, SecretStr):
            for found in _PASSWORDS.finditer(url.get_secret_value()):
                conceal(found[1] or found[2])
                conceal(unquote(found[1] or found[2] or ""))
    for replicator in config.replicators.values():
        _conceal_token(replicator.mask_key.get_secret_value() if replicator.mask_key else "")
    if webhook := config.alerts.webhook:
        conceal(webhook.get_secret_value())
        _conceal_token("".join(webhook.get_secret_value().split("/", 3)[3:]))
    if remote := config.spark.remote:
        # Any parameter but these goes to the server as a header, which may be a credential.
        for key, value in re.findall(r";([^;=]+)=([^;]*)", remote.get_secret_value()):
            if key == "token" or (key not in _PLAIN_PARAMETERS and len(value) >= _SHORTEST_TOKEN):
                conceal(value)
                conceal(unquote(value))
    servers = [*sources, *(source.signal_topic for source in sources if source.signal_topic)]
    for server in servers:
        _conceal_command(server.password_command)
    for replicator in config.replicators.values():
        for target in replicator.targets.values():
            _conceal_section(target)


def _conceal_section(section: BaseModel) -> None:
    for key, value in section:
        if key == "password_command":
            _conceal_command(value)
        elif isinstance(value, BaseModel):
            _conceal_section(value)
        elif isinstance(value, SecretStr) and value.get_secret_value() != UNUSED:
            conceal(value.get_secret_value())


def _conceal_command(command: SecretStr | tuple[SecretStr, ...] | None) -> None:
    if isinstance(command, SecretStr):
        _conceal_token(command.get_secret_value())
    elif command:
        _conceal_token(shlex.join(word.get_secret_value() for word in command))


def _conceal_token(text: str) -> None:
    if len(text) >= _SHORTEST_TOKEN:
        conceal(text)
