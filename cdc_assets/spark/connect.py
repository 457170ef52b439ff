"""A Spark behind a Connect server, on which we have sessions but no JVM."""

import copy
import os
import re
import sys
import uuid
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, cast
from weakref import WeakKeyDictionary

from pyspark.sql import SparkSession
from pyspark.sql.connect.client import DefaultChannelBuilder
from pyspark.sql.connect.client.retries import DefaultPolicy
from pyspark.sql.connect.session import SparkSession as RemoteSession

from cdc_assets.machine.jars import DELTA_PACKAGE
from cdc_assets.model.config import SparkConfig
from cdc_assets.model.errors import ConfigError
from cdc_assets.spark.addresses import require_listener, unreachable
from cdc_assets.spark.failures import cause_of, full_text
from cdc_assets.spark.link import Link
from cdc_assets.spark.session import CONNECT_MODE, silence
from cdc_assets.spark.settings import CATALOG_KEY, DELTA_CATALOG, DELTA_EXTENSION
from cdc_assets.spark.shipping import code_archive

# A server that has restarted answers to a session's old id with a new session, which lacks this.
_MARK = "cdc_assets.session"
# Pings find a server that has vanished in mid-statement. It takes none more often than this.
_CHANNEL = [("grpc.keepalive_time_ms", 310_000)]

_server_settings: WeakKeyDictionary[Any, dict[str, str | None]] = WeakKeyDictionary()


class Connect(Link):
    is_cluster = True

    def __init__(
        self, config: SparkConfig, urls: Sequence[str], theirs: SparkSession | None
    ) -> None:
        super().__init__(config, urls)
        self._theirs: Any = theirs
        self._channel: Any
        self._channel = self._theirs.client._builder if self._theirs else _channel(config)
        self.address = f"sc://{self._channel.host}"
        self._sessions: list[Any] = []
        self._lent: list[Any] = []
        silence()
        warnings.filterwarnings("ignore", r"\[RETRIES_EXCEEDED\]")
        # PySpark's functions build their columns for Connect only under this, as its builder knows.
        os.environ[CONNECT_MODE] = "1"
        if theirs is None:
            self.address = f"sc://{self._channel.endpoint}"
            address = self._channel.host.strip("[]"), self._channel._port
            require_listener([address], f"Spark Connect at {self.address}", "spark.remote")
        self._code = code_archive()
        try:
            self.spark = self._open()
            self._has_delta = _has_delta(self.spark)
            self._prepare(self.spark)
        except Exception as error:
            self.end()
            what = f"Spark Connect at {self.address}"
            raise unreachable(what, cause_of(error), "spark.remote") from error
        # A user's code that is given our session expects PySpark to find it too.
        if RemoteSession._get_default_session() is None:
            RemoteSession._default_session = cast(RemoteSession, self.spark)

    def new_session(self) -> SparkSession:
        return self._prepare(self._open())

    def is_alive(self, spark: SparkSession) -> bool:
        if is_alive(spark):
            return True
        self._close(spark)
        return False

    def cores(self) -> int:
        [[plan]] = self.spark.sql("EXPLAIN SELECT * FROM range(1)").collect()
        return int(found[1]) if (found := re.search(r"splits=(\d+)", plan)) else 2

    @contextmanager
    def lent(self, spark: SparkSession) -> Iterator[None]:
        # PySpark gives a checkpoint's DataFrame to the thread's session, and not to its own.
        thread = RemoteSession._active_session
        before, thread.session = getattr(thread, "session", None), spark
        self._lent.append(spark)
        try:
            yield
        finally:
            thread.session = before
            self._lent.remove(spark)

    def cancel(self) -> None:
        for spark in list(self._lent):
            spark.interruptAll()

    def end(self) -> None:
        for spark in list(self._sessions):
            self._close(spark)

    def lacks(self) -> list[tuple[str, str]]:
        remedy = (
            f"Start the server with --packages {DELTA_PACKAGE},"
            f" --conf spark.sql.extensions={DELTA_EXTENSION}"
            f" and --conf {CATALOG_KEY}={DELTA_CATALOG}."
        )
        return [] if self._has_delta else [("The server lacks Delta Lake.", remedy)]

    def _other_python(self) -> str | None:
        return sys.executable

    def _open(self) -> SparkSession:
        if self._theirs:
            spark = self._theirs.cloneSession()
            spark.release_session_on_close = True
        else:
            spark = _session(self._channel, str(uuid.uuid4()))
        # By default it tries for ten minutes, in silence. Our own retries say what they wait for.
        policy = DefaultPolicy(max_retries=5, initial_backoff=200, backoff_multiplier=2)
        spark.client.set_retry_policies([policy])
        self._sessions.append(spark)
        spark.conf.set(_MARK, "true")
        return cast(SparkSession, spark)

    def _prepare(self, spark: SparkSession) -> SparkSession:
        self._adopt(spark, without=() if self._has_delta else (CATALOG_KEY,))
        self._name_python(spark)
        try:
            spark.addArtifacts(self._code.as_uri(), pyfile=True)
        finally:
            # This process goes on importing what is installed.
            with suppress(ValueError):
                sys.path.remove(str(self._code))
        return spark

    def _close(self, spark: Any) -> None:
        with suppress(ValueError):
            self._sessions.remove(spark)
            _release(spark)


def is_alive(spark: SparkSession) -> bool:
    try:
        return spark.conf.get(_MARK, None) is not None
    except Exception:
        return False


def server_setting(spark: Any, key: str) -> str | None:
    """As a new session finds it, since this one may have a value of its own."""
    known = _server_settings.setdefault(spark, {})
    if key not in known:
        fresh = _session(spark.client._builder, str(uuid.uuid4()))
        try:
            fresh.client.set_retry_policies([])
            known[key] = fresh.conf.get(key, None)
        finally:
            _release(fresh)
    return known[key]


def name_of(spark: Any) -> str:
    """What `end_other` needs to find this session."""
    return f"{spark.session_id} {spark.client._user_id or ''}"


def end_other(spark: Any, name: str) -> None:
    """Have the server interrupt all that another session runs, and take no more from it."""
    session_id, _, user = name.partition(" ")
    other = _session(spark.client._builder, session_id, user)
    other.client.set_retry_policies([])
    try:
        other.client.release_session()
    finally:
        other.client.close()


def _channel(config: SparkConfig) -> Any:
    assert config.remote
    try:
        return DefaultChannelBuilder(config.remote.get_secret_value(), _CHANNEL)
    except Exception:
        # PySpark's message would repeat the URL, with its token.
        raise ConfigError(
            "bad_config",
            "`spark.remote` is not a URL of Spark Connect.",
            "Write sc://HOST:PORT, or sc://HOST:PORT/;KEY=VALUE;KEY=VALUE.",
        ) from None


def _session(channel: Any, session_id: str, user: str | None = None) -> Any:
    channel = copy.deepcopy(channel)
    channel.set(channel.PARAM_SESSION_ID, session_id)
    if user is not None:
        channel.set(channel.PARAM_USER_ID, user)
    return RemoteSession(channel)


def _release(spark: Any) -> None:
    """With one try: a server that is gone has no session left, or lets it expire."""
    spark.client.set_retry_policies([])
    with suppress(Exception):
        spark.client.release_session()
    with suppress(Exception):
        spark.client.close()


def _has_delta(spark: SparkSession) -> bool:
    if DELTA_EXTENSION not in (spark.conf.get("spark.sql.extensions", None) or ""):
        return False
    try:
        # Spark starts even if the extension's jar is missing. With it, this fails for its path.
        _ = spark.read.format("delta").load().schema
    except Exception as error:
        return not re.search("DATA_SOURCE_NOT_FOUND|Cannot find catalog plugin", full_text(error))
    return True
