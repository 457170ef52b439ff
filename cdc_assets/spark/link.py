"""What the engine asks of a Spark, whether its JVM is this process's or a Connect server."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from cdc_assets.model.config import SparkConfig
from cdc_assets.spark.settings import PYTHON_KEY, chosen_python, hadoop_settings, session_settings

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# Spark calls a key modifiable only once the class that declares it has been loaded.
_UNREGISTERED = ("spark.sql.catalog.", "spark.databricks.delta.")


class Link(ABC):
    spark: "SparkSession"
    address: str
    """For messages, so with no secret."""
    is_cluster: bool
    """Whether tasks may run on other machines."""

    def __init__(self, config: SparkConfig, urls: Sequence[str]) -> None:
        self._config, self._urls = config, urls
        self.python = chosen_python(config)
        """The workers' interpreter, if it is not the one that Spark would take."""

    @abstractmethod
    def new_session(self) -> "SparkSession": ...

    @abstractmethod
    def is_alive(self, spark: "SparkSession") -> bool: ...

    @abstractmethod
    def cores(self) -> int:
        """As of now: executors come and go."""

    @abstractmethod
    def lent(self, spark: "SparkSession") -> AbstractContextManager[None]:
        """Meanwhile, `cancel` ends what this thread runs in that session."""

    @abstractmethod
    def cancel(self) -> None: ...

    @abstractmethod
    def end(self) -> None:
        """End what we started, and nothing else."""

    @abstractmethod
    def _other_python(self) -> str | None:
        """One to try if Spark's own choice will not do."""

    def pythons(self) -> list[str | None]:
        """The interpreters to try on the workers, in order. None is Spark's own choice."""
        return [self.python] if self.python else [None, *filter(None, [self._other_python()])]

    def lacks(self) -> list[tuple[str, str]]:
        """What is missing from the driver, each with its remedy."""
        return []

    def _adopt(self, spark: "SparkSession", *, without: tuple[str, ...] = ()) -> None:
        """Give our settings to a new session of a Spark that someone else started."""
        for key, value in session_settings(self._config).items():
            if key not in without and (
                key.startswith(_UNREGISTERED) or spark.conf.isModifiable(key)
            ):
                spark.conf.set(key, value)
        # A session's settings are added to Hadoop's for its own queries.
        if self._urls:
            for key, value in hadoop_settings(self._config, self._urls).items():
                spark.conf.set(key, value)

    def _name_python(self, spark: "SparkSession") -> None:
        if self.python and self.is_cluster:
            spark.conf.set(PYTHON_KEY, self.python)
