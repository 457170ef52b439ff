"""Kafka's own keys under `target`."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, field_validator, model_validator

from cdc_assets.machine.kafka.config import (
    Address,
    BrokersConfig,
    ClientSettings,
    Mechanism,
    RegistryConfig,
    refuse_settings,
)
from cdc_assets.model.config_values import Seconds, spark_text
from cdc_assets.model.debezium.fields import PLACEHOLDER
from cdc_assets.targets.sql.config import TlsLoginConfig

_LONGEST_PREFIX = 100
# Order and exactness rest on these, or other keys set them.
_OURS = (
    *("transactional.id", "transaction.timeout.ms", "enable.idempotence", "partitioner"),
    *("acks", "request.required.acks"),
)


class KafkaTargetConfig(TlsLoginConfig):
    takes_old_rows: ClassVar[bool] = True

    sasl_mechanism: Mechanism = "PLAIN"
    client: ClientSettings = {}  # noqa: RUF012
    format: Literal["json", "json_without_schemas", "avro"] = "json"
    registry: RegistryConfig | None = None
    partitions: int | None = Field(default=None, gt=0)
    replication_factor: int | None = Field(default=None, gt=0)
    topic_config: dict[str, Annotated[str, BeforeValidator(spark_text)]] = {}  # noqa: RUF012
    transaction_timeout: Seconds = Field(default=60.0, ge=1, le=86400)
    unavailable_value: str = Field(default=PLACEHOLDER, min_length=1)

    @field_validator("url")
    @classmethod
    def _has_a_prefix(cls, url: str) -> str:
        if not 0 < len(Address.of(SecretStr(url)).path) <= _LONGEST_PREFIX:
            raise ValueError(
                f"end the URL with the topics' prefix, of at most {_LONGEST_PREFIX} characters"
            )
        return url

    @field_validator("client")
    @classmethod
    def _is_not_ours(cls, settings: ClientSettings) -> ClientSettings:
        return refuse_settings(settings, *_OURS)

    @field_validator("topic_config")
    @classmethod
    def _keeps_every_change(cls, settings: dict[str, str]) -> dict[str, str]:
        if settings.get("cleanup.policy", "delete") != "delete":
            raise ValueError("`cleanup.policy` must be `delete`: compaction removes changes")
        return settings

    @model_validator(mode="after")
    def _avro_has_a_registry(self) -> Self:
        if self.format == "avro" and not self.registry:
            raise ValueError("`format: avro` needs `registry`")
        return self

    @property
    def brokers(self) -> BrokersConfig:
        """Without the password, which is asked for anew by each client."""
        shared = {name: getattr(self, name) for name in ("tls", "sasl_mechanism", "client")}
        return BrokersConfig.model_construct(url=SecretStr(self.url), **shared)

    @property
    def prefix(self) -> str:
        return self.brokers.address.path
