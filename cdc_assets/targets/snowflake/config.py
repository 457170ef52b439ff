"""The keys of a Snowflake target."""

import re
from typing import Literal, NamedTuple, Self
from urllib.parse import unquote

from pydantic import Field, SecretStr, field_validator, model_validator

from cdc_assets.model.config_values import File, Seconds
from cdc_assets.targets.sql.config import LoginConfig
from cdc_assets.targets.sql.warehouse import Endpoint

_URL = re.compile(r"(?i)snowflake://([^@/]+)@([\w.-]+?)(?:\.snowflakecomputing\.com)?/([^/?#]+)/?")


class Address(NamedTuple):
    user: str
    account: str
    database: str


class SnowflakeConfig(LoginConfig):
    warehouse: str | None = None
    role: str | None = None
    private_key_file: File | None = None
    private_key: SecretStr | None = None
    private_key_passphrase: SecretStr | None = None
    authenticator: Literal["snowflake", "oauth"] = "snowflake"
    """With `oauth`, the password is an access token."""
    schema_prefix: str = Field(default="", pattern=r"^\w*$")
    own_schema: str = Field(default="_cdc_assets", pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    timeout: Seconds = Field(default=3600.0, ge=1, le=604_800)
    endpoint: Endpoint | None = None

    @field_validator("url")
    @classmethod
    def _parses(cls, url: str) -> str:
        if not _URL.fullmatch(url):
            raise ValueError(
                "expected snowflake://USER@ACCOUNT/DATABASE; `warehouse` and `role` are keys of"
                " their own"
            )
        return url

    @model_validator(mode="after")
    def _one_credential(self) -> Self:
        keys = [key for key in (self.private_key, self.private_key_file) if key]
        if len(keys) + bool(self.password or self.password_command) > 1:
            raise ValueError("give only one of a password, `private_key` and `private_key_file`")
        if self.private_key_passphrase and not keys:
            raise ValueError("`private_key_passphrase` needs `private_key` or `private_key_file`")
        if self.authenticator == "oauth" and keys:
            raise ValueError("`authenticator: oauth` takes its token as the password, and no key")
        return self

    @property
    def address(self) -> Address:
        found = _URL.fullmatch(self.url)
        assert found
        return Address(*map(unquote, found.groups()))
