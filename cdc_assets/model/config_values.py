"""The kinds of value in `cdc.yaml`: quantities, places, globs and schedules."""

import math
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    SecretStr,
    ValidationInfo,
)

from cdc_assets.model.plugins import scheme_of

OBJECT_STORES = ("s3", "gs", "abfss")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_BYTES = {"b": 1, "kb": 2**10, "mb": 2**20, "gb": 2**30}
_BYTES |= {"kib": 2**10, "mib": 2**20, "gib": 2**30}


def _quantity(value: Any, units: dict[str, Any], example: str) -> Any:
    if isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value):
        return value
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-z]*)", str(value).strip().lower())
    if not found or (found[2] and found[2] not in units):
        raise ValueError(f"expected a number with a unit, such as {example}")
    return float(found[1]) * units.get(found[2], 1)


def seconds_in(value: Any, example: str = "500ms or 1s") -> Any:
    return _quantity(value, _SECONDS, example)


def resolve_folder(value: Any, info: ValidationInfo) -> Path:
    if not isinstance(value, str | Path) or not str(value):
        raise ValueError("expected a folder")
    if scheme_of(str(value)) != "file":
        raise ValueError("expected a folder, not a URL")
    try:
        path = Path(str(value).removeprefix("file://")).expanduser()
    except RuntimeError:
        raise ValueError("its ~ names no user's home folder") from None
    return Path((info.context or {}).get("folder", "."), path).resolve()


def resolve_place(value: Any, info: ValidationInfo) -> Path | str:
    """A folder, or an object store's URL with no slash at its end."""
    if not isinstance(value, str) or scheme_of(value) == "file":
        return resolve_folder(value, info)
    if scheme_of(value) not in OBJECT_STORES:
        raise ValueError("expected a folder, or a URL that starts with s3://, gs:// or abfss://")
    return value.rstrip("/")


def resolve_state(value: Any, info: ValidationInfo) -> Path | SecretStr:
    if not isinstance(value, str) or "://" not in value or value.startswith("file://"):
        return resolve_folder(value, info)
    if not re.match(r"(postgres|postgresql(\+psycopg2?)?|sqlite)://", value):
        raise ValueError("expected a folder, or a URL that starts with postgresql:// or sqlite://")
    return SecretStr(value)


def _cron(expression: str) -> str:
    from croniter import croniter

    if len(expression.split()) not in (1, 5) or not croniter.is_valid(expression, strict=True):
        raise ValueError('expected a cron expression of five fields, such as "0 3 * * *"')
    return expression


def web_address(url: SecretStr) -> SecretStr:
    if not re.match(r"https?://[^/\s]", url.get_secret_value()):
        raise ValueError("expected a URL that starts with https:// or http://")
    return url


def full_name(name: str) -> str:
    if not re.fullmatch(r"[^.]+\..+", name):
        raise ValueError(f"expected schema.table, such as public.{name}")
    return name


def _resolve_file(value: Any, info: ValidationInfo) -> Path:
    if not isinstance(value, str) or not value or scheme_of(value) != "file":
        raise ValueError("expected a file's path")
    return resolve_folder(value, info)


def spark_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, int | float) else value


def _glob(pattern: str) -> str:
    if "." not in pattern and "*" not in pattern:
        raise ValueError(f"globs match schema.table, so write it like public.{pattern}")
    return pattern


Seconds = Annotated[float, BeforeValidator(lambda v: seconds_in(v))]
Bytes = Annotated[int, BeforeValidator(lambda v: int(_quantity(v, _BYTES, "256MB")))]
Folder = Annotated[Path, BeforeValidator(resolve_folder)]
File = Annotated[Path, BeforeValidator(_resolve_file)]
Glob = Annotated[str, AfterValidator(_glob)]
Cron = Annotated[str, AfterValidator(_cron)]
