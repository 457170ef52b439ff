"""Reads `cdc.yaml`. No error quotes a value from it, since any of them may be a secret."""

import json
import os
import re
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml
from pydantic import SecretStr, ValidationError
from pydantic_core import ErrorDetails

from cdc_assets.model.config import Config
from cdc_assets.model.config_secrets import UNUSED, conceal_secrets
from cdc_assets.model.config_section import KeysError
from cdc_assets.model.errors import ConfigError
from cdc_assets.model.plugins import scheme_of
from cdc_assets.model.secrets import conceal

Place = tuple[str | int, ...]

VARIABLE = re.compile(r"\$\{(?:secure\((?P<secure>\w[\w.-]*)\)|(?P<plain>\w+))\}")
_BEFORE_PASSWORD = re.compile(
    r"[\w+.-]+://(?:[^:/@]*:|.*[?&]\w*(?:password|secret|_key)=|.*;token=)"
)
_SECRET_KEY = re.compile("password|secret|token|credentials|_key$")
_WRITERS_ONLY = (("target",), ("targets",), ("mask_key",))
_TARGETS_OWN_SCHEMA = "_cdc_assets"
_REASONS = {
    "model_type": "expected a mapping",
    "dict_type": "expected a mapping",
    "tuple_type": "expected a list",
    "string_type": "expected text, so put it in quotes",
    "too_short": "expected at least one",
}


def config_path(path: str | os.PathLike[str] | None = None) -> Path:
    return Path(path or os.environ.get("CDC_CONFIG") or "cdc.yaml").absolute()


def load_config(
    path: str | os.PathLike[str] | None = None,
    *,
    connect: bool = True,
    variables: Mapping[str, str] | None = None,
) -> Config:
    """With `connect` false no server will be used, so the variables of secrets may be unset.

    `variables` override the environment's.
    """
    return _File(config_path(path), connect, {**os.environ, **(variables or {})}).load()


def _without_variables(section: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in section.items() if not VARIABLE.search(str(value))}
    if "url" in section and "url" not in kept:
        kept["url"] = f"{scheme_of(str(section['url'])).replace('file', 'postgresql')}://unused"
    return kept


class _File:
    def __init__(self, path: Path, connect: bool, variables: Mapping[str, str]) -> None:
        self.path = path
        self.connect = connect
        self.variables = variables
        self.lines: dict[Place, int] = {}

    def load(self) -> Config:
        content = self._expand(self._parse(), ())
        if not isinstance(content, dict):
            raise self._error(
                (), "expected a mapping with `replicators`.", "Run `cdc-assets init`."
            )
        config = self._validate(content)
        if isinstance(config.state, SecretStr):
            self._place_state(config, content)
            config = self._validate(content)
        if self._place_targets(config, content):
            config = self._validate(content)
        conceal_secrets(config)
        return config

    def _validate(self, content: dict[str, Any]) -> Config:
        try:
            return Config.model_validate(content, context={"folder": self.path.parent})
        except ValidationError as error:
            raise self._explain(error.errors()[0]) from None

    def _place_state(self, config: Config, content: dict[str, Any]) -> None:
        """Anchor a SQLite file at our folder, and keep PostgreSQL's tables out of every source."""
        from cdc_assets.model.state_url import parse_url, schema_of

        try:
            state = parse_url(content["state"])
        except ValueError as error:
            raise self._error(("state",), f"`state`: {error}.", "Correct that value.") from None
        if state.drivername == "sqlite":
            file = Path(self.path.parent, str(state.database)).resolve()
            content["state"] = state.set(database=str(file)).render_as_string()
            return
        for name in config.replicators:
            if self._is_source(config, content, name, content["state"], schema_of(state)):
                raise self._error(
                    ("state",),
                    f"`state` is the database that {name} replicates, so each write to the state "
                    "would be a change to read, and nothing may write to a source.",
                    "Give the state a database of its own, best on another server.",
                )

    def _place_targets(self, config: Config, content: dict[str, Any]) -> bool:
        """Returns whether any target is PostgreSQL."""
        targets = [
            (name, ("target",) if replicator.only_target else ("targets", key), target.url)
            for name, replicator in config.replicators.items()
            for key, target in replicator.targets.items()
            if scheme_of(target.url).startswith("postgres")
        ]
        for name, keys, url in targets:
            if self._is_source(config, content, name, url, _TARGETS_OWN_SCHEMA):
                raise self._error(
                    ("replicators", name, *keys),
                    f"the target is the database that {name} replicates, so each write to it "
                    "would be a change to read, and nothing may write to a source.",
                    "Give the replicas a database of their own. It may be on the same server.",
                )
        return bool(targets)

    def _is_source(
        self, config: Config, content: dict[str, Any], name: str, url: str, schema: str
    ) -> bool:
        """If it may be, under another name for the server, the replicator leaves `schema` out."""
        from cdc_assets.model.state_url import database_of, parse_url, server_of

        replicator = config.replicators[name]
        try:
            source, other = parse_url(replicator.source.url.get_secret_value()), parse_url(url)
            if "postgres" not in source.drivername or database_of(source) != database_of(other):
                return False
            if server_of(source) == server_of(other):
                return True
        except ValueError:
            pass
        tables = content["replicators"][name].setdefault("tables", {})
        tables["exclude"] = [*tables.get("exclude", ()), f"{schema}.*"]
        return False

    def _parse(self) -> Any:
        try:
            data = self.path.read_bytes()
        except OSError as error:
            raise ConfigError(
                "no_config",
                f"Cannot read {self.path}: {error.strerror}.",
                "Write one with `cdc-assets init SOURCE_URL TARGET_URL`, or pass --config.",
            ) from None
        if self.path.suffix == ".json":
            # JSON may be indented with tabs, and YAML may not.
            data = data.replace(b"\t", b" ")
        try:
            self._index(yaml.compose(data, yaml.SafeLoader), ())
            return json.loads(data) if self.path.suffix == ".json" else yaml.safe_load(data)
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            mark = getattr(error, "problem_mark", None)
            if line := mark.line + 1 if mark else getattr(error, "lineno", None):
                self.lines[()] = line
            raise self._error(
                (),
                "this is not valid YAML or JSON.",
                "Check the indentation, save it as UTF-8, and quote values with ${…}, * or :.",
            ) from None

    def _index(self, node: yaml.Node | None, place: Place) -> None:
        if isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                inner = (*place, str(key.value))
                repeated = inner in self.lines
                self.lines[inner] = key.start_mark.line + 1
                # In {password: a,b} and {password:a}, YAML takes part of the secret for a key.
                if node.flow_style and value.start_mark.index == value.end_mark.index:
                    raise ConfigError(
                        "bad_config",
                        f"{self.path}, line {self.lines[inner]}: a key has no value.",
                        "Put a space after each key's colon, and quote values with a comma.",
                    )
                if repeated:
                    raise self._error(inner, f"`{key.value}` is given twice.", "Keep one of them.")
                self._index(value, inner)

    def _expand(self, value: Any, place: Place) -> Any:
        if isinstance(value, dict):
            if not self.connect and (place == ("alerts",) or place[2:] == ("source",)):
                value = _without_variables(value)
            return {key: self._expand(item, (*place, str(key))) for key, item in value.items()}
        if isinstance(value, list):
            return [self._expand(item, place) for item in value]
        if not isinstance(value, str):
            return value

        def substitute(found: re.Match[str]) -> str:
            # A password is data: its @, / or % must not become part of the URL's syntax.
            is_password = _BEFORE_PASSWORD.fullmatch(value, 0, found.start())
            is_secret = is_password or _SECRET_KEY.search(str(place[-1]))
            if is_secret and not self.connect and place[2:3] in _WRITERS_ONLY:
                return UNUSED
            text = self._variable(found, place)
            if found["secure"] and "password_command" in place:
                conceal(text)
            return quote(text, safe="") if is_password else text

        return VARIABLE.sub(substitute, value)

    def _variable(self, found: re.Match[str], place: Place) -> str:
        name = found["secure"] or found["plain"]
        if name in self.variables:
            return self.variables[name]
        folder = os.environ.get("CDC_SECRETS_DIR")
        if found["secure"] and folder:
            file = Path(folder, name)
            try:
                return file.read_text(encoding="utf-8").rstrip("\r\n")
            except FileNotFoundError:
                pass
            except (OSError, UnicodeError):
                remedy = "Make it a UTF-8 file that this user may read."
                raise self._error(place, f"cannot read {file}.", remedy) from None
        other_way = f", or put a file named {name} in $CDC_SECRETS_DIR" if found["secure"] else ""
        raise self._error(place, f"the variable {name} is not set.", f"Export it{other_way}.")

    def _explain(self, error: ErrorDetails) -> ConfigError:
        place = error["loc"]
        cause = error.get("ctx", {}).get("error")
        if isinstance(cause, KeysError):
            place = (*place, cause.key)
            nearest = get_close_matches(cause.key, cause.known, n=1, cutoff=0)[0]
            remedy = f"Did you mean `{nearest}`? The keys here are: {', '.join(cause.known)}."
            # Anything but a word may be a value that has slipped into a key's place.
            quoted = f" `{cause.key}`" if re.fullmatch(r"[\w.-]+", cause.key) else ""
            return self._error(place, f"unknown key{quoted}.", remedy)
        key = ".".join(map(str, place))
        if error["type"] == "missing":
            return self._error(place, f"`{key}` is missing.", "Add that key.")
        reason = _REASONS.get(error["type"]) or cause or error["msg"].replace("Input", "it", 1)
        return self._error(place, f"`{key}`: {reason}.", "Correct that value.")

    def _error(self, place: Place, message: str, remedy: str) -> ConfigError:
        while place and place not in self.lines:
            place = place[:-1]
        line = f", line {self.lines[place]}" if place in self.lines else ""
        return ConfigError("bad_config", f"{self.path}{line}: {message}", remedy)
