"""The keys that name Kafka's brokers and a schema registry."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal, Self
from urllib.parse import unquote

from pydantic import AfterValidator, BeforeValidator, SecretStr, field_validator

from cdc_assets.model.config import Section, ServerConfig
from cdc_assets.model.config_values import File, spark_text, web_address

Side = Literal["source", "target"]
Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
ClientSettings = dict[str, Annotated[SecretStr, BeforeValidator(spark_text)]]

_HOST = r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::\d{1,5})?"
_URL = re.compile(
    rf"(?i:kafka)://(?:([^:@/]*)(?::([^@/]*))?@)?({_HOST}(?:,{_HOST})*)(?:/([\w.-]*))?", re.ASCII
)
# Exactness rests on these, or other keys set them.
_OURS = (
    *("bootstrap.servers", "metadata.broker.list", "isolation.level", "enable.partition.eof"),
    *("auto.offset.reset", "enable.auto.commit", "allow.auto.create.topics"),
)


@dataclass(frozen=True)
class Address:
    brokers: tuple[str, ...]
    path: str
    user: str | None
    password: str | None

    @classmethod
    def of(cls, url: SecretStr) -> Self:
        if not (found := _URL.fullmatch(url.get_secret_value())):
            raise ValueError(
                "expected kafka://HOST:PORT/TOPIC_PREFIX, with commas between several brokers;"
                " percent-encode any @ / or % in a password, or give it as `password`"
            )
        user, password, hosts, path = found.groups()
        brokers = (
            host if re.search(r":\d+$", host) else f"{host}:9092" for host in hosts.split(",")
        )
        return cls(
            tuple(brokers), path or "", user and unquote(user), password and unquote(password)
        )


def refuse_settings(settings: ClientSettings, *more: str) -> ClientSettings:
    for key in settings.keys() & {*_OURS, *more}:
        raise ValueError(f"{key} cannot be changed")
    return settings


class RegistryConfig(Section):
    url: Annotated[SecretStr, AfterValidator(web_address)]
    ca: File | None = None
    cert: File | None = None
    key: File | None = None


class BrokersConfig(ServerConfig):
    sasl_mechanism: Mechanism = "PLAIN"
    client: ClientSettings = {}  # noqa: RUF012

    @field_validator("url")
    @classmethod
    def _parses(cls, url: SecretStr) -> SecretStr:
        Address.of(url)
        return url

    @field_validator("client")
    @classmethod
    def _is_not_ours(cls, settings: ClientSettings) -> ClientSettings:
        return refuse_settings(settings)

    @property
    def address(self) -> Address:
        return Address.of(self.url)
