"""Names the configuration's secrets to `redact`, before anything can use them."""

import re
import shlex
from urllib.parse import unquote

from pydantic import SecretStr

from cdc_assets.model.config import Config
from cdc_assets.model.secrets import conceal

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
    for command in (server.password_command for server in servers):
        if isinstance(command, SecretStr):
            _conceal_token(command.get_secret_value())
        elif command:
            _conceal_token(shlex.join(word.get_secret_value() for word in command))


def _conceal_token(text: str) -> None:
    if len(text) >= _SHORTEST_TOKEN:
        conceal(text)
