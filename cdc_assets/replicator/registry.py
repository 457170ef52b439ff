"""Keeps a target's catalogue in step with where the replicas are."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from cdc_assets.model.errors import CdcError
from cdc_assets.model.target import Target
from cdc_assets.spark.engine import Engine
from cdc_assets.state.records import View

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_RETRY_SECONDS = 60.0

_logger = logging.getLogger(__name__)


@runtime_checkable
class Registers(Protocol):
    def register(
        self,
        tables: Mapping[str, tuple[str, str]],
        spark: "Callable[[], SparkSession]",
        *,
        running: bool,
    ) -> None:
        """List exactly these: each location's schema and name. Cheap if nothing has changed."""


class Registry:
    def __init__(self, name: str, target: Target, url: str) -> None:
        self._name, self._url = name, url
        self._target = target if isinstance(target, Registers) else None
        self._due_at = 0.0

    def follow(self, view: View, engine: Engine) -> None:
        """A metastore that is down holds up no replica, so its failure is only a warning."""
        if self._target is None or time.monotonic() < self._due_at:
            return
        tables = {
            record.location: (names[-2], names[-1])
            for record in view.replicas.values()
            if (names := record.placed_as) and names[0] == self._url and record.version is not None
        }
        try:
            self._target.register(tables, engine.session, running=engine.started)
        except CdcError as error:
            self._due_at = time.monotonic() + _RETRY_SECONDS
            _logger.warning("%s: %s %s", self._name, error.problem.message, error.problem.remedy)
