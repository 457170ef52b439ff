"""The keys of a PostgreSQL target."""

from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict
from pydantic import field_validator

from cdc_assets.targets.sql.config import TlsLoginConfig


class PostgresTargetConfig(TlsLoginConfig):
    @field_validator("url")
    @classmethod
    def _parses(cls, url: str) -> str:
        try:
            conninfo_to_dict(url)
        except (ProgrammingError, ValueError):
            raise ValueError("this is not a valid PostgreSQL URL") from None
        return url
