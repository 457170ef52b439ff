"""Delta Lake in a folder or an object store, as a target."""

import logging
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, ClassVar, Literal

from cdc_assets.machine.places import Place
from cdc_assets.machine.stores import Stores
from cdc_assets.model.config import TargetConfig
from cdc_assets.model.errors import CdcError, InDoubtError, Problem, TransientError
from cdc_assets.model.schema import Schema
from cdc_assets.model.target import Diff, Replica, Step, Written
from cdc_assets.spark.failures import explain
from cdc_assets.targets.delta import (
    columns,
    folders,
    jvm,
    log,
    log_cache,
    markers,
    relocation,
    statements,
)
from cdc_assets.targets.delta.catalogue import Catalogue
from cdc_assets.targets.delta.config import DeltaConfig
from cdc_assets.targets.delta.lock import table_lock
from cdc_assets.targets.delta.vacuum import History

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_COMPACT_EVERY = 50

_logger = logging.getLogger(__name__)


class DeltaTarget:
    config_model: ClassVar[type[TargetConfig]] = DeltaConfig
    atomicity: ClassVar[Literal["table", "batch"]] = "table"

    def __init__(self, config: TargetConfig) -> None:
        assert isinstance(config, DeltaConfig)
        self._config = config
        self.use_stores(Stores.of({}))

    def use_stores(self, stores: Stores) -> None:
        self._stores = stores
        self._root = self._at(self._config.url)
        self._catalogue = Catalogue(self._root, self._config.catalog)

    def assess(self) -> list[Problem]:
        return folders.problems(self._root)

    def locate(self, schema_name: str, name: str, table_id: str, taken: Collection[str]) -> str:
        return str(folders.locate(self._root, schema_name, name, table_id, taken))

    def aside(self, location: str, table_id: str) -> str:
        return str(folders.aside(self._root, location, table_id))

    def move(self, old: str, new: str) -> None:
        relocation.move(self._at(old), self._at(new))

    def column_names(self, schema: Schema) -> dict[int, str]:
        return columns.column_names(schema)

    def inspect(self, location: str, writer: str, since: int | None) -> Written | None:
        folder = self._at(location)
        if (head := log.head(folder, writer)) is None:
            return None
        if head.step is None and (folder / markers.RELEASED).exists():
            return Written(0, head.version)
        disturbed = since is not None and log.disturbed(folder, writer, since, head.version)
        return Written(head.step, head.version, disturbed)

    def read(self, spark: "SparkSession", replica: Replica, version: int) -> "DataFrame":
        table = self.table(spark, replica.location, version)
        return columns.to_cells(table, replica.schema, replica.location)

    def table(self, spark: "SparkSession", location: str, version: int) -> "DataFrame":
        folder = self._at(location)
        if (head := log.head(folder, None)) is None:
            raise _gone(folder)
        log_cache.forget_if_replaced(spark, folder, head)
        return statements.read(spark, folder, version)

    def write(self, replica: Replica, diff: Diff, step: Step) -> int:
        spark, folder = diff.rows.sparkSession, self._at(replica.location)
        folders.require_usable(folder)
        if not (folder / markers.OURS).exists():
            # The mark, which on a disk is made by locking, must not be left in another's folder.
            _own_head(folder, replica, diff)
            if not folder.local:
                (folder / markers.OURS).write(b"")
        jvm.require_fence(spark, folder)
        with table_lock(spark, folder):
            before = _own_head(folder, replica, diff)
            if before and before.step is not None and before.step >= step.number:
                _end_release(folder)
                return before.version
            if before is None and (folder / markers.PARTIAL).exists():
                relocation.clear(folder, keep=markers.OURS)
            log_cache.forget_if_replaced(spark, folder, before)
            properties = self._config.delta.table_properties(new=before is None)
            if before:
                statements.configure(spark, folder, before, properties, replica.schema)
            statements.commit(folder, replica, diff, step, {} if before else properties)
            after = log.head(folder, replica.writer)
            if after is None or after.step != step.number:
                raise TransientError(
                    "step_not_recorded",
                    f"Step {step.number} was written to {folder}, whose log does not show it.",
                    "It is tried again. If this repeats, stop whatever else writes there.",
                )
            log_cache.remember(folder, after)
            _end_release(folder)
            if not before:
                statements.configure(spark, folder, after, properties, replica.schema)
            if step.number % _COMPACT_EVERY == 0 and diff.method != "overwrite":
                _try("compact", folder, lambda: statements.compact(spark, folder))
        first = before.version if before else -1
        return log.commit_of(folder, replica.writer, first, after.version)

    def compact(self, spark: "SparkSession", replica: Replica) -> None:
        folder = self._at(replica.location)
        if not _written_by(folder, replica):
            return
        jvm.require_fence(spark, folder)
        with table_lock(spark, folder):
            if head := _written_by(folder, replica):
                log_cache.forget_if_replaced(spark, folder, head)
                properties = self._config.delta.table_properties(new=False)
                statements.configure(spark, folder, head, properties, replica.schema)
                statements.compact(spark, folder)
                statements.purge(spark, folder)

    def vacuum(self, spark: "SparkSession", replica: Replica, oldest: int) -> None:
        folder = self._at(replica.location)
        if not _written_by(folder, replica):
            return
        with table_lock(spark, folder), folders.writing(folder):
            if not (head := _written_by(folder, replica)):
                return
            # `inspect` reads every commit after the last step's.
            oldest = min(oldest, log.commit_of(folder, replica.writer, -1, head.version))
            history = History(folder)
            history.remove_data(oldest)
            if history.has(oldest) and history.base(oldest) not in (None, oldest):
                log_cache.forget_if_replaced(spark, folder, head)
                _try("checkpoint", folder, lambda: jvm.checkpoint(spark, folder, oldest))
                history = History(folder)
            history.remove_log(oldest)
            jvm.forget_log(spark, folder)

    def drop(self, location: str) -> None:
        relocation.drop(self._at(location))

    def release(self, location: str) -> None:
        folder = self._at(location)
        if (folder / markers.OURS).exists():
            with table_lock(None, folder), folders.writing(folder):
                (folder / markers.RELEASED).write(b"")

    def locations(self) -> list[str]:
        def is_held(folder: Place) -> bool:
            marked = (folder / markers.OURS).exists() and not (folder / markers.RELEASED).exists()
            return marked and log.is_table(folder)

        with folders.writing(self._root):
            parents = [self._root / name for name in self._root.folders()]
            found = [parent / name for parent in parents for name in parent.folders()]
            held = self._root.each(is_held, found)
        return sorted(str(folder) for folder, ours in zip(found, held, strict=True) if ours)

    def register(
        self,
        tables: Mapping[str, tuple[str, str]],
        spark: "Callable[[], SparkSession]",
        *,
        running: bool,
    ) -> None:
        self._catalogue.follow(tables, spark, running=running)

    def _at(self, location: str) -> Place:
        return Place.at(location, self._stores)


def _own_head(folder: Place, replica: Replica, diff: Diff) -> log.Head | None:
    """The table's state, if `diff` may be written there."""
    if head := log.head(folder, replica.writer):
        if head.step is None and not (folder / markers.RELEASED).exists():
            raise _occupied(folder, "a Delta table that this replicator did not write")
        return head
    if diff.method != "overwrite":
        raise _gone(folder)
    marked = (folder / markers.OURS).exists() or (folder / markers.PARTIAL).exists()
    if not marked and (folder.exists() or folder.files()):
        raise _occupied(folder, "files that this replicator did not write")
    return None


def _written_by(folder: Place, replica: Replica) -> log.Head | None:
    head = log.head(folder, replica.writer)
    return head if head and head.step is not None else None


def _end_release(folder: Place) -> None:
    if (folder / markers.RELEASED).exists():
        with folders.writing(folder):
            folder.remove([markers.RELEASED])


def _try(verb: str, folder: Place, work: Callable[[], None]) -> None:
    """For work that a later attempt does as well."""
    try:
        work()
    except Exception as error:
        _logger.warning("Could not %s %s. %s", verb, folder, explain(error).problem.message)


def _occupied(folder: Place, what: str) -> CdcError:
    return CdcError(
        "target_occupied",
        f"{folder} holds {what}.",
        "Move or remove it, or choose another folder for target.url.",
    )


def _gone(folder: Place) -> InDoubtError:
    return InDoubtError("replica_gone", f"The replica at {folder} is no longer there.")
