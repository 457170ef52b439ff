"""The keys of a BigQuery target."""

import re
from typing import Literal, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from cdc_assets.model.config import TargetConfig
from cdc_assets.model.config_values import File, Seconds
from cdc_assets.targets.sql.warehouse import Endpoint

_URL = re.compile(r"bigquery://([a-z][a-z0-9-]*)/?")


class BigQueryConfig(TargetConfig):
    location: str = Field(default="US", pattern=r"^[A-Za-z0-9-]+$")
    credentials_file: File | None = None
    credentials: SecretStr | None = None
    """A service account's key, as JSON text. With neither, the application default credentials."""
    dataset_prefix: str = Field(default="", pattern=r"^[A-Za-z0-9_]*$")
    own_dataset: str = Field(default="cdc_assets", pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    partition_unit: Literal["day", "month", "year"] = "month"
    loads_per_day: int = Field(default=50_000, ge=1000)
    timeout: Seconds = Field(default=3600.0, ge=1)
    endpoint: Endpoint | None = None

    @field_validator("url")
    @classmethod
    def _parses(cls, url: str) -> str:
        if not _URL.fullmatch(url):
            raise ValueError(
                "expected bigquery://PROJECT; `location` and `credentials_file` are keys of their"
                " own"
            )
        return url

    @model_validator(mode="after")
    def _one_credential(self) -> Self:
        if self.credentials and self.credentials_file:
            raise ValueError("give `credentials` or `credentials_file`, not both")
        if self.is_emulated and (self.credentials or self.credentials_file):
            raise ValueError("credentials are not sent to an http:// endpoint")
        return self

    @property
    def project(self) -> str:
        return self.url.removeprefix("bigquery://").rstrip("/")

    @property
    def is_emulated(self) -> bool:
        return bool(self.endpoint and self.endpoint.startswith("http://"))
