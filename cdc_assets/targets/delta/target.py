"""Delta Lake in a folder or an object store, as a target."""

import logging
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, ClassVar

from cdc_assets.machine.places import Place
from cdc_assets.machine.stores import Stores
from cdc_assets.model.config import TargetConfig
from cdc_assets.model.errors import CdcError, InDoubtError, Problem, TransientError
from cdc_assets.model.schema import Schema
from cdc_assets.model.target import Atomicity, Diff, Part, Replica, Step, UnsuitedError, Written
from cdc_assets.spark.failures import explain
from cdc_assets.targets.delta import (
    clustering,
    columns,
    folders,
    jvm,
    log,
    log_cache,
    mapping,
    markers,
    partitions,
    relocation,
    statements,
)
from cdc_assets.targets.delta.catalogue import Catalogue
from cdc_assets.targets.delta.config import DeltaConfig
from cdc_assets.targets.delta.lock import table_lock
from cdc_assets.targets.delta.snapshot import lacks_new_files
from cdc_assets.targets.delta.vacuum import History

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark.sql import DataFrame, SparkSession

_COMPACT_EVERY = 50

_logger = logging.getLogger(__name__)


class DeltaTarget:
    config_model: ClassVar[type[TargetConfig]] = DeltaConfig
    atomicity: ClassVar[Atomicity] = "table"
    kind: ClassVar[str] = "deltalake"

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
        return columns.column_names(schema, mapped=self._config.delta.column_mapping)

    def column_type(self, spark_type: str) -> str:
        return spark_type

    def layout(self, schema: Schema) -> Hashable:
        return schema.shape.partition_by

    def inspect(self, location: str, writer: str, since: int | None) -> Written | None:
        folder = self._at(location)
        if (head := log.head(folder, writer)) is None:
            return None
        if head.step is None and (folder / markers.RELEASED).exists():
            return Written(0, head.version)
        disturbed = since is not None and log.disturbed(folder, writer, since, head.version)
        # An executor that has not mounted the folder writes to its own disk, and Spark commits.
        incomplete = bool(folder.local) and lacks_new_files(folder, since, head.version)
        return Written(head.step, head.version, disturbed, incomplete)

    def read(self, spark: "SparkSession", replica: Replica, version: int) -> "DataFrame":
        table = self.table(spark, replica.location, version)
        return columns.to_cells(table, replica.schema, replica.location)

    def table(self, spark: "SparkSession", location: str, version: int) -> "DataFrame":
        folder = self._at(location)
        if (head := log.head(folder, None)) is None:
            raise _gone(folder)
        log_cache.forget_if_replaced(spark, folder, head)
        return statements.read(spark, folder, version)

    def scan(self, replica: Replica, version: int) -> "Iterator[pa.Table]":
        from cdc_assets.targets.delta.direct.scan import scan

        return scan(self._at(replica.location), replica.schema, version)

    def write(self, replica: Replica, diff: Diff, step: Step) -> int:
        schema, names = replica.schema, self.column_names(replica.schema)
        partitions.require_fit(replica)
        clustering.require_fit(replica)
        spark, folder = diff.rows.sparkSession, self._at(replica.location)
        with _turn(spark, folder, replica, creates=diff.method == "overwrite") as before:
            if before and _has(folder, before, step):
                return before.version
            log_cache.forget_if_replaced(spark, folder, before)
            properties = self._config.delta.table_properties(new=before is None)
            properties |= partitions.properties(schema)
            if before:
                statements.configure(spark, folder, before, properties, schema)
                clustering.make_way(spark, folder, before, schema)
            if not (before and mapping.alter(folder, replica, names, diff, step)):
                diff = mapping.in_names(folder, before, schema, names, diff) if before else diff
                with partitions.explained(replica):
                    statements.commit(
                        folder, replica, names, diff, step, {} if before else properties
                    )
            after = _landed(folder, replica, step)
            log_cache.remember(folder, after)
            if not before:
                statements.configure(spark, folder, after, properties, schema)
            if step.kind != "merge" or diff.method == "overwrite":
                _try("cluster", folder, lambda: clustering.follow(spark, folder, after, schema))
            if step.number % _COMPACT_EVERY == 0 and diff.method != "overwrite":
                _try("compact", folder, lambda: statements.compact(spark, folder))
        first = before.version if before else -1
        return log.commit_of(folder, replica.writer, first, after.version)

    def write_parts(self, replica: Replica, parts: Iterable[Part], step: Step) -> int:
        from cdc_assets.targets.delta.direct import commits

        folder, creates = self._at(replica.location), step.kind == "copy"
        if not folder.can_write_new:
            raise UnsuitedError("only Spark can commit safely to that store")
        with _turn(None, folder, replica, creates=creates) as before:
            if before and _has(folder, before, step):
                return log.commit_of(folder, replica.writer, -1, before.version)
            if before and creates:
                raise UnsuitedError("a table is there already")
            properties = self._config.delta.table_properties(new=before is None)
            commits.write(folder, before, properties, replica, parts, step)
            after = _landed(folder, replica, step)
            version = before.version + 1 if before else 0
            # Only then is the table known to be as plain as it was just found.
            if after.version == version:
                _try("compact", folder, lambda: commits.compact(folder, after, replica))
                _try("checkpoint", folder, lambda: commits.checkpoint(folder, after))
        return version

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
                clustering.follow(spark, folder, head, replica.schema)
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


@contextmanager
def _turn(
    spark: "SparkSession | None", folder: Place, replica: Replica, *, creates: bool
) -> Iterator[log.Head | None]:
    """The table's state, under its lock, if we may write there."""
    folders.require_usable(folder)
    if not (folder / markers.OURS).exists():
        # The mark, which on a disk is made by locking, must not be left in another's folder.
        _own_head(folder, replica, creates)
        if not folder.local:
            (folder / markers.OURS).write(b"")
    if spark:
        jvm.require_fence(spark, folder)
    with table_lock(spark, folder):
        before = _own_head(folder, replica, creates)
        if before is None and (folder / markers.PARTIAL).exists():
            relocation.clear(folder, keep=markers.OURS)
        yield before


def _own_head(folder: Place, replica: Replica, creates: bool) -> log.Head | None:
    if head := log.head(folder, replica.writer):
        if head.step is None and not (folder / markers.RELEASED).exists():
            raise _occupied(folder, "a Delta table that this replicator did not write")
        return head
    if not creates:
        raise _gone(folder)
    marked = (folder / markers.OURS).exists() or (folder / markers.PARTIAL).exists()
    if not marked and (folder.exists() or folder.files()):
        raise _occupied(folder, "files that this replicator did not write")
    return None


def _has(folder: Place, head: log.Head, step: Step) -> bool:
    """Whether the table has that step, or a later one."""
    if head.step is None or head.step < step.number:
        return False
    _end_release(folder)
    return True


def _landed(folder: Place, replica: Replica, step: Step) -> log.Head:
    head = log.head(folder, replica.writer)
    if head is None or head.step != step.number:
        raise TransientError(
            "step_not_recorded",
            f"Step {step.number} was written to {folder}, whose log does not show it.",
            "It is tried again. If this repeats, stop whatever else writes there.",
        )
    _end_release(folder)
    return head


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
        level = logging.DEBUG if isinstance(error, UnsuitedError) else logging.WARNING
        cause = explain(error).problem.message.removeprefix("Spark failed: ")
        _logger.log(level, "Could not %s %s. %s", verb, folder, cause)


def _occupied(folder: Place, what: str) -> CdcError:
    return CdcError(
        "target_occupied",
        f"{folder} holds {what}.",
        "Move or remove it, or choose another folder for target.url.",
    )


def _gone(folder: Place) -> InDoubtError:
    return InDoubtError("replica_gone", f"The replica at {folder} is no longer there.")
