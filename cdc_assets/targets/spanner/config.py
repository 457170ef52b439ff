"""The keys of a Spanner target."""

import os
import re
from typing import Self

from pydantic import Field, SecretStr, field_validator, model_validator

from cdc_assets.model.config import TargetConfig
from cdc_assets.model.config_values import File

_ID = r"([a-z][a-z0-9_.:-]*)"
_URLS = (
    rf"spanner://{_ID}/{_ID}/{_ID}/?",
    rf"spanner:///?projects/{_ID}/instances/{_ID}/databases/{_ID}/?",
)


class SpannerConfig(TargetConfig):
    credentials_file: File | None = None
    credentials: SecretStr | None = None
    """A service account's key, as JSON text. With neither, the application default credentials."""
    schema_prefix: str = Field(default="", pattern=r"^([a-z][a-z0-9_]*)?$")
    own_schema: str = Field(default="cdc_assets", pattern=r"^[a-z][a-z0-9_]*$")
    emulator: str | None = Field(default=None, pattern=r"^[\w.\[\]:-]+:\d+$")

    @field_validator("url")
    @classmethod
    def _in_short(cls, url: str) -> str:
        for pattern in _URLS:
            if found := re.fullmatch(pattern, url):
                return f"spanner://{'/'.join(found.groups())}"
        raise ValueError("expected spanner://PROJECT/INSTANCE/DATABASE")

    @model_validator(mode="after")
    def _one_credential(self) -> Self:
        if self.credentials and self.credentials_file:
            raise ValueError("give `credentials` or `credentials_file`, not both")
        if self.emulator and (self.credentials or self.credentials_file):
            raise ValueError("an emulator takes no credentials")
        return self

    @property
    def database(self) -> str:
        ids = self.url.removeprefix("spanner://").split("/")
        return "projects/{}/instances/{}/databases/{}".format(*ids)

    @property
    def emulator_address(self) -> str | None:
        return self.emulator or os.environ.get("SPANNER_EMULATOR_HOST") or None
