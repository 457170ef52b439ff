"""The Target protocol: where replicas are written, one numbered step at a time."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple, Protocol, runtime_checkable

from cdc_assets.model.config import TargetConfig
from cdc_assets.model.errors import Problem
from cdc_assets.model.schema import Schema

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark.sql import DataFrame, SparkSession

StepKind = Literal["copy", "reshape", "merge", "rewind"]


@dataclass(frozen=True)
class Step:
    number: int
    kind: StepKind
    after: int
    through: int
    """The step applies the events with `after < _sequence_num <= through`."""
    schema_version: int


@dataclass(frozen=True)
class Replica:
    location: str
    writer: str
    """Names the replicator's incarnation, the target and the table; steps count under it."""
    schema: Schema


@dataclass(frozen=True)
class Diff:
    """Rows of cells with `_sequence_num`, and how to write them.

    append     add the rows, and in a reshape step the columns that the table lacks.
    overwrite  the rows become the whole table, whatever its schema was.
    by_key     one row per key; `_delete` says whether it is removed or upserted.
    by_group   a row with `_delete` removes all rows equal to it; the others are added.
    """

    rows: "DataFrame"
    method: Literal["append", "overwrite", "by_key", "by_group"]


@dataclass(frozen=True)
class Written:
    """What a target says of one replica."""

    step: int | None
    """The last step that it accepted from this writer; None if the table is someone else's.

    It is 0 for a table that was released, and that this writer has yet to write.
    """
    version: int
    disturbed: bool = False
    """Whether someone else has changed its rows since the version asked about."""
    incomplete: bool = False
    """Whether files that were committed since then are not there."""


class Target(Protocol):
    """Registered in the entry-point group `cdc_assets.targets`, by URL scheme."""

    config_model: ClassVar[type[TargetConfig]]
    atomicity: ClassVar[Literal["table", "batch"]]
    """How much one commit can hold."""

    def __init__(self, config: TargetConfig) -> None: ...

    def assess(self) -> list[Problem]:
        """Changes nothing."""

    def locate(self, schema_name: str, name: str, table_id: str, taken: Collection[str]) -> str:
        """Where that table belongs, apart from the `taken` locations of other tables."""

    def aside(self, location: str, table_id: str) -> str:
        """Where a replica is kept once its name is no longer its own."""

    def move(self, old: str, new: str) -> None:
        """Does nothing if it has been done, or if nothing is at `old`."""

    def column_names(self, schema: Schema) -> dict[int, str]:
        """Each column's name in the replica. Adding a column renames no other."""

    def inspect(self, location: str, writer: str, since: int | None) -> Written | None:
        """None if no table is there. Starts no Spark."""

    def read(self, spark: "SparkSession", replica: Replica, version: int) -> "DataFrame":
        """That version's rows, as cells with `_sequence_num`."""

    def table(self, spark: "SparkSession", location: str, version: int) -> "DataFrame":
        """That version as its users see it."""

    def write(self, replica: Replica, diff: Diff, step: Step) -> int:
        """Write `diff` and record `step` in one commit, and return the table's version.

        A step that is already recorded, or older than one that is, changes nothing.
        """

    def compact(self, spark: "SparkSession", replica: Replica) -> None:
        """Rewrite small files and deleted rows, changing no row. Not during a step of it."""

    def vacuum(self, spark: "SparkSession", replica: Replica, oldest: int) -> None:
        """Free the space of the versions before `oldest`. It and the later ones stay readable."""

    def drop(self, location: str) -> None:
        """Remove a replica for good, if it is there. Starts no Spark."""

    def release(self, location: str) -> None:
        """Leave a replica in place for whichever replicator comes next. Starts no Spark."""

    def locations(self) -> list[str]:
        """Every replica here that some replicator wrote and has not released."""


class Part(NamedTuple):
    """The rows that have one of the `keys` are removed, and then those of the `runs` added."""

    keys: "pa.Table | None"
    """The key's cells, none of them NULL."""
    runs: "Sequence[Iterable[pa.Table]]"
    """Cells with `_sequence_num`. The runs may be read side by side."""


class UnsuitedError(Exception):
    """This work needs Spark. Nothing of it has been committed."""


@runtime_checkable
class Direct(Protocol):
    """A target that can also do simple work with no Spark. Either method may be unsuited."""

    def write_parts(self, replica: Replica, parts: Iterable[Part], step: Step) -> int:
        """As `Target.write`, of the parts in turn. A copy step makes a table where none is."""

    def scan(self, replica: Replica, version: int) -> "Iterator[pa.Table]":
        """As `Target.read`."""
