"""A schema registry, by Confluent's REST API."""

import base64
import json
import ssl
import urllib.request
from collections.abc import Callable
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urlsplit

from fastavro.schema import SchemaParseException, UnknownType

from cdc_assets.machine.kafka.config import RegistryConfig, Side
from cdc_assets.model.debezium.avro import from_avro
from cdc_assets.model.debezium.fields import Field
from cdc_assets.model.errors import CdcError, TransientError
from cdc_assets.model.schema import Json
from cdc_assets.model.secrets import conceal

_TIMEOUT_SECONDS = 10
_NO_SUCH_SCHEMA = 40403
_CONFLICT = 409


class SchemaRegistry:
    def __init__(self, config: RegistryConfig, side: Side = "source") -> None:
        parts = urlsplit(config.url.get_secret_value())
        self._config, self._side = config, side
        self._base = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        self._login = (
            parts.username and f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        )
        self._known: dict[int, tuple[Field, Callable[[bytes], Json]] | str] = {}
        self._ids: dict[tuple[str, str], int] = {}
        conceal(unquote(parts.password or ""))

    def schema(self, schema_id: int) -> tuple[Field, Callable[[bytes], Json]]:
        if schema_id not in self._known:
            try:
                self._known[schema_id] = from_avro(
                    self._with_references(f"schemas/ids/{schema_id}")
                )
            except (LookupError, ValueError, SchemaParseException, UnknownType):
                self._known[schema_id] = f"the registry has no Avro schema with its id, {schema_id}"
        if isinstance(found := self._known[schema_id], str):
            raise ValueError(found)
        return found

    def register(self, subject: str, schema: Json) -> int:
        """Returns its id. A schema that the subject already has keeps the one that it had."""
        if (key := (subject, json.dumps(schema))) not in self._ids:
            path = f"subjects/{quote(subject, safe='')}/versions"
            self._ids[key] = int(self._ask(path, {"schema": key[1]})["id"])
        return self._ids[key]

    def check(self) -> None:
        self._ask("schemas/types")

    def _with_references(self, path: str) -> list[Json]:
        answer, earlier = self._ask(path), []
        if answer.get("schemaType", "AVRO") != "AVRO":
            raise LookupError
        for reference in answer.get("references") or ():
            subject, version = quote(reference["subject"], safe=""), int(reference["version"])
            found = self._with_references(f"subjects/{subject}/versions/{version}")
            earlier += [schema for schema in found if schema not in earlier]
        return [*earlier, json.loads(answer["schema"])]

    def _ask(self, path: str, posted: Json = None) -> Json:
        """Only the registry's own word that a schema is unknown may make a message unreadable."""
        config, request = self._config, urllib.request.Request(f"{self._base}/{path}")
        if posted:
            request.data = json.dumps(posted).encode()
            request.add_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        if self._login:
            # So that it follows no redirect to another host.
            token = base64.b64encode(self._login.encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        remedy = f"Check `{self._side}.registry`. A user and a password go in its URL."
        try:
            context = ssl.create_default_context(cafile=config.ca)
            if config.cert:
                context.load_cert_chain(config.cert, config.key)
            with urllib.request.urlopen(
                request, timeout=_TIMEOUT_SECONDS, context=context
            ) as reply:
                return json.load(reply)
        except HTTPError as error:
            with error:
                if str(_NO_SUCH_SCHEMA).encode() in error.read(4096):
                    raise LookupError from None
            if error.code == _CONFLICT:
                remedy = "It refuses the table's new schema. Relax the subject's compatibility."
            kind = TransientError if error.code >= 500 or error.code == 429 else CdcError
            message = f"The schema registry at {self._base} answers with status {error.code}."
            raise kind("registry_failed", message, remedy) from None
        except (OSError, HTTPException, ValueError) as error:
            reason = getattr(error, "reason", error)
            message = f"The schema registry at {self._base} cannot be read: {reason}."
            raise TransientError("registry_failed", message, remedy) from None
