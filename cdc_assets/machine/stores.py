"""How to reach an object store, told alike to pyarrow, deltalake and Spark's Hadoop."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Protocol, Self, runtime_checkable

from cdc_assets.model.errors import ConfigError
from cdc_assets.model.secrets import conceal

_CONNECT_SECONDS = 5
_SILENCE_SECONDS = 20
_ATTEMPTS = 3

_PROFILE_VARIABLES = ("AWS_PROFILE", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE")
_VARIABLES = (
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
    *("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_REGION", "AWS_DEFAULT_REGION"),
    *("AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_KEY"),
    *("AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET", "AZURE_TENANT_ID"),
)
SECRET_NAME = r"(?i)secret|password|token|access[._]?key|(account|storage|encryption)[._]key"
_AUTHORITIES = {
    "s3": (r"[A-Za-z0-9._-]+", "s3://BUCKET/PATH"),
    "gs": (r"[A-Za-z0-9._-]+", "gs://BUCKET/PATH"),
    "abfss": (
        r"[a-z0-9-]+@[a-z0-9]+\.dfs\.core\.windows\.net",
        "abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH",
    ),
}


def split(url: str) -> tuple[str, str, str]:
    """Scheme, bucket and path. Raises ValueError, which never repeats the URL."""
    scheme, _, rest = url.partition(":")
    authority, _, path = rest.removeprefix("//").partition("/")
    pattern, example = _AUTHORITIES[scheme.lower()]
    if not re.fullmatch(pattern, authority):
        raise ValueError(f"expected {example}, with no credentials in it")
    if re.search(r"[%?#\\\x00-\x1f]|(^|/)\.{0,2}/|(^|/)\.{1,2}$", path):
        raise ValueError("expected a path without %, ?, #, a backslash, // or ..")
    return scheme.lower(), authority, path


@dataclass(frozen=True)
class Access:
    """One bucket's settings, in each library's words."""

    scheme: str
    arrow: dict[str, Any] = field(repr=False)
    delta: dict[str, str] = field(repr=False)
    hadoop: dict[str, str] = field(repr=False)

    def filesystem(self) -> Any:
        return _filesystem(self.scheme, tuple(self.arrow.items()))

    @property
    def has_conditional(self) -> bool:
        """Only obstore creates a file conditionally, and it knows nothing of AWS's profiles."""
        files = any((Path.home() / ".aws" / name).exists() for name in ("config", "credentials"))
        has_profile = files or any(map(os.environ.get, _PROFILE_VARIABLES))
        return self.scheme == "s3" and ("access_key" in self.arrow or not has_profile)

    def conditional(self, bucket: str) -> Any:
        return _conditional_s3(bucket, tuple(self.arrow.items()))


@dataclass(frozen=True)
class Stores:
    """Travels to Spark's workers, whose own environment may lack what it holds."""

    given: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)

    @classmethod
    def of(cls, spark_config: Mapping[str, str]) -> Self:
        """The environment's settings, and Hadoop's keys in `spark.config`, which win."""
        given = {name: os.environ[name] for name in _VARIABLES if os.environ.get(name)}
        keys = {key.removeprefix("spark.hadoop."): value for key, value in spark_config.items()}
        given |= {key: value for key, value in keys.items() if key.startswith("fs.")}
        for key, value in given.items():
            # A short one is a test's, and hiding it would garble every message.
            if re.search(SECRET_NAME, key) and len(value) >= 8:
                conceal(value)
        return cls(given)

    def access(self, url: str) -> Access:
        try:
            scheme, bucket, _ = split(url)
        except ValueError as error:
            raise ConfigError(
                "bad_config", f"An object store's URL is wrong: {error}.", "Correct that URL."
            ) from None
        access = {"s3": self._s3, "gs": self._gs, "abfss": self._abfss}[scheme](bucket)
        access.delta.update(
            connect_timeout=f"{_CONNECT_SECONDS}s",
            max_retries=str(_ATTEMPTS - 1),
            retry_timeout=f"{_SILENCE_SECONDS}s",
        )
        return access

    def _first(self, *names: str) -> str | None:
        return next((self.given[name] for name in names if self.given.get(name)), None)

    def _s3(self, bucket: str) -> Access:
        own = f"fs.s3a.bucket.{bucket}."

        def setting(key: str, *variables: str) -> str | None:
            return self._first(own + key, f"fs.s3a.{key}", *variables)

        # The three belong together, so they are never mixed from two places.
        key, secret, token = map(setting, ("access.key", "secret.key", "session.token"))
        if not (key and secret):
            key, secret, token = map(self._first, _VARIABLES[:3])
        endpoint = setting("endpoint", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
        if endpoint and "://" not in endpoint:
            plain = (setting("connection.ssl.enabled") or "").lower() == "false"
            endpoint = f"{'http' if plain else 'https'}://{endpoint}"
        endpoint = endpoint and endpoint.rstrip("/")
        region = setting("endpoint.region", "AWS_REGION", "AWS_DEFAULT_REGION") or "us-east-1"
        by_path = (setting("path.style.access") or str(bool(endpoint))).lower()
        arrow = {"access_key": key, "secret_key": secret, "session_token": token, "region": region}
        delta = {
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_SESSION_TOKEN": token,
            "AWS_REGION": region,
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ENDPOINT_URL_S3": endpoint if "AWS_ENDPOINT_URL_S3" in self.given else None,
            "AWS_ALLOW_HTTP": "true" if endpoint and endpoint.startswith("http://") else None,
        }
        # Hadoop's own chain knows neither profiles nor web identities, as the other two do.
        chain = "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider"
        hadoop = {
            "access.key": key,
            "secret.key": secret,
            "session.token": token,
            "aws.credentials.provider": setting("aws.credentials.provider")
            or (None if key else chain),
            "endpoint": endpoint,
            "endpoint.region": region,
            "path.style.access": by_path,
        }
        patience = {
            "connection.establish.timeout": f"{3 * _CONNECT_SECONDS}s",
            "connection.timeout": f"{_SILENCE_SECONDS}s",
            "attempts.maximum": "1",
            "retry.limit": str(_ATTEMPTS - 1),
            "input.stream.type": "classic",
        }
        hadoop |= {name: setting(name) or value for name, value in patience.items()}
        # Both would fill the gap from the environment, and send its token to another store.
        is_foreign = bool(key and not token and self._first("AWS_SESSION_TOKEN"))
        return Access(
            "s3",
            _present(arrow | {"endpoint_override": endpoint}),
            _present(delta) | ({"AWS_SESSION_TOKEN": ""} if is_foreign else {}),
            {own + name: value for name, value in _present(hadoop).items()}
            | ({f"{own}session.token": ""} if is_foreign else {}),
        )

    def _gs(self, bucket: str) -> Access:
        hadoop = {
            "fs.gs.impl": "org.apache.hadoop.fs.gs.GoogleHadoopFileSystem",
            "fs.gs.auth.type": "APPLICATION_DEFAULT",
        }
        return Access("gs", {}, {}, {k: self.given.get(k, v) for k, v in hadoop.items()})

    def _abfss(self, bucket: str) -> Access:
        host = bucket.partition("@")[2]
        key = self._first(
            *(f"fs.azure.account.key.{host}", "fs.azure.account.key"),
            *("AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_KEY"),
        )
        client, secret, tenant = map(self._first, _VARIABLES[-3:])
        arrow: dict[str, str | None] = {}
        providers = "org.apache.hadoop.fs.azurebfs.oauth2"
        hadoop: dict[str, str | None] = {"auth.type": "OAuth", "oauth2.client.id": client}
        if key:
            arrow, hadoop = {"account_key": key}, {"auth.type": "SharedKey", "key": key}
        elif client and secret and tenant:
            arrow = {"client_id": client, "client_secret": secret, "tenant_id": tenant}
            hadoop |= {
                "oauth.provider.type": f"{providers}.ClientCredsTokenProvider",
                "oauth2.client.secret": secret,
                "oauth2.client.endpoint": f"https://login.microsoftonline.com/{tenant}/oauth2/token",
            }
        else:
            hadoop |= {"oauth.provider.type": f"{providers}.MsiTokenProvider"}
            hadoop |= {"oauth2.msi.tenant": tenant}
        named = {f"fs.azure.account.{name}.{host}": v for name, v in _present(hadoop).items()}
        named["fs.azure.io.retry.max.retries"] = str(_ATTEMPTS - 1)
        return Access(
            "abfss",
            {"account_name": host.partition(".")[0], **arrow},
            {f"azure_storage_{name}": value for name, value in _present(arrow).items()},
            {name: self.given.get(name, value) for name, value in named.items()},
        )


@runtime_checkable
class UsesStores(Protocol):
    """A target that wants the project's settings for object stores."""

    def use_stores(self, stores: Stores) -> None: ...


def _present(settings: Mapping[str, str | None]) -> dict[str, str]:
    return {key: value for key, value in settings.items() if value}


@cache
def _conditional_s3(bucket: str, settings: tuple[tuple[str, Any], ...]) -> Any:
    from datetime import timedelta

    from obstore.store import S3Store

    given, silence = dict(settings), timedelta(seconds=_SILENCE_SECONDS)
    endpoint = given.get("endpoint_override")
    options: dict[str, Any] = _present({"region": given["region"], "endpoint": endpoint})
    if "access_key" in given:
        # As a provider, so that no token from the environment is mixed in.
        keys = {"access_key_id": given["access_key"], "secret_access_key": given["secret_key"]}
        keys |= {"token": given.get("session_token"), "expires_at": None}
        options["credential_provider"] = lambda: keys
    return S3Store(
        bucket,
        client_options={
            "allow_http": str(endpoint).startswith("http://"),
            "connect_timeout": timedelta(seconds=_CONNECT_SECONDS),
            "timeout": silence,
        },
        retry_config={"max_retries": _ATTEMPTS - 1, "retry_timeout": silence},
        **options,
    )


@cache
def _filesystem(scheme: str, settings: tuple[tuple[str, Any], ...]) -> Any:
    from datetime import timedelta

    from pyarrow import fs

    if scheme == "gs":
        return fs.GcsFileSystem(retry_time_limit=timedelta(seconds=_SILENCE_SECONDS))
    if scheme == "abfss":
        return fs.AzureFileSystem(**dict(settings))
    return fs.S3FileSystem(
        **dict(settings),
        connect_timeout=_CONNECT_SECONDS,
        request_timeout=_SILENCE_SECONDS,
        retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=_ATTEMPTS),
    )
