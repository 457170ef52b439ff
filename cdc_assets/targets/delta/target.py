"""Delta Lake in a local folder, as a target."""

import logging
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import ValidationInfo, field_validator

from cdc_assets.model.config import TargetConfig, resolve_folder
from cdc_assets.model.errors import CdcError, InDoubtError, Problem, TransientError
from cdc_assets.model.schema import Schema
from cdc_assets.model.target import Diff, Replica, Step, Written
from cdc_assets.spark.failures import explain
from cdc_assets.targets.delta import columns, folders, log, log_cache, statements
from cdc_assets.targets.delta.lock import LOCK_FILE, table_lock

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_COMPACT_EVERY = 50

_logger = logging.getLogger(__name__)


class DeltaConfig(TargetConfig):
    @field_validator("url", mode="before")
    @classmethod
    def _absolute(cls, url: Any, info: ValidationInfo) -> str:
        return str(resolve_folder(url, info))


class DeltaTarget:
    config_model: ClassVar[type[TargetConfig]] = DeltaConfig
    atomicity: ClassVar[Literal["table", "batch"]] = "table"

    def __init__(self, config: TargetConfig) -> None:
        self._root = Path(config.url)

    def assess(self) -> list[Problem]:
        return folders.problems(self._root)

    def locate(self, schema_name: str, name: str, table_id: str, taken: Collection[str]) -> str:
        return str(folders.locate(self._root, schema_name, name, table_id, taken))

    def aside(self, location: str, table_id: str) -> str:
        return str(folders.aside(self._root, Path(location), table_id))

    def move(self, old: str, new: str) -> None:
        if (Path(old) / LOCK_FILE).exists():
            # A write that is under way would go on at the old path, which may soon be another's.
            with table_lock(None, Path(old)):
                folders.move(Path(old), Path(new))
        else:
            folders.move(Path(old), Path(new))

    def column_names(self, schema: Schema) -> dict[int, str]:
        return columns.column_names(schema)

    def inspect(self, location: str, writer: str, since: int | None) -> Written | None:
        folder = Path(location)
        if (head := log.head(folder, writer)) is None:
            return None
        disturbed = since is not None and log.disturbed(folder, writer, since, head.version)
        return Written(head.step, head.version, disturbed)

    def read(self, spark: "SparkSession", replica: Replica, version: int) -> "DataFrame":
        table = self.table(spark, replica.location, version)
        return columns.to_cells(table, replica.schema, replica.location)

    def table(self, spark: "SparkSession", location: str, version: int) -> "DataFrame":
        folder = Path(location)
        if (head := log.head(folder, None)) is None:
            raise _gone(folder)
        log_cache.forget_if_replaced(spark, folder, head)
        return spark.read.format("delta").option("versionAsOf", version).load(location)

    def write(self, replica: Replica, diff: Diff, step: Step) -> int:
        spark, folder = diff.rows.sparkSession, Path(replica.location)
        folders.require_usable(folder)
        if not (folder / LOCK_FILE).exists():
            # The lock file marks a folder as ours, so it must not be left in someone else's.
            _own_head(replica, diff)
        with table_lock(spark, folder):
            before = _own_head(replica, diff)
            if before and before.step is not None and before.step >= step.number:
                return before.version
            log_cache.forget_if_replaced(spark, folder, before)
            if before:
                statements.allow_types(spark, replica, before.features)
            statements.commit(replica, diff, step)
            after = log.head(folder, replica.writer)
            if after is None or after.step != step.number:
                raise TransientError(
                    "step_not_recorded",
                    f"Step {step.number} was written to {folder}, whose log does not show it.",
                    "It is tried again. If this repeats, stop whatever else writes there.",
                )
            log_cache.remember(folder, after)
            if step.number % _COMPACT_EVERY == 0 and diff.method != "overwrite":
                _compact(spark, replica.location)
        first = before.version if before else -1
        return log.commit_of(folder, replica.writer, first, after.version)


def _own_head(replica: Replica, diff: Diff) -> log.Head | None:
    """The table's state, if `diff` may be written there."""
    folder = Path(replica.location)
    if head := log.head(folder, replica.writer):
        if head.step is None:
            raise _occupied(folder, "a Delta table that this replicator did not write")
        return head
    if diff.method != "overwrite":
        raise _gone(folder)
    filled = any(folder.iterdir()) if folder.is_dir() else folder.exists()
    if filled and not (folder / LOCK_FILE).exists():
        raise _occupied(folder, "files that this replicator did not write")
    return None


def _compact(spark: "SparkSession", location: str) -> None:
    try:
        statements.compact(spark, location)
    except Exception as error:
        # The step is committed, and a later compaction does this one's work.
        _logger.warning("Could not compact %s. %s", location, explain(error).problem.message)


def _occupied(folder: Path, what: str) -> CdcError:
    return CdcError(
        "target_occupied",
        f"{folder} holds {what}.",
        "Move or remove it, or choose another folder for target.url.",
    )


def _gone(folder: Path) -> InDoubtError:
    return InDoubtError("replica_gone", f"The replica at {folder} is no longer there.")
