"""A table as the server defines it: all that decoding its rows and reading them takes."""

from dataclasses import dataclass
from typing import Literal

from cdc_assets.model.schema import Action, Fill

Name = tuple[str, str]
"""A database and a table."""


@dataclass(frozen=True)
class Field:
    id: int
    """Ours. It survives a rename and is never used again."""
    name: str
    kind: str
    """As `DATA_TYPE` of information_schema has it: `int`, `varchar`, `json`, `inet6`."""
    unsigned: bool = False
    length: int | None = None
    """Characters of char and varchar, bytes of binary and varbinary, bits, or decimal digits."""
    scale: int | None = None
    """Digits after the point of a decimal, time, datetime or timestamp."""
    charset: str | None = None
    collation: str | None = None
    labels: tuple[str | None, ...] = ()
    """Of an enum or set. None for one whose text the server does not show."""
    nullable: bool = True
    generated: Literal["virtual", "stored", "row start", "row end"] | None = None
    hidden: bool = False
    """In the log, but not one of the table's columns. An INVISIBLE column is not hidden."""
    default: Fill | None = None
    """What a row holds if its insert gave no value. None if that is not a known constant."""
    fill: Fill | None = None
    auto_increment: bool = False
    in_unique: bool = False
    """Whether it may be part of a unique index."""


@dataclass(frozen=True)
class Index:
    name: str
    """`PRIMARY` for the primary key."""
    fields: tuple[int, ...]


@dataclass(frozen=True)
class Reference:
    """A foreign key with an action that changes the child."""

    name: str
    fields: tuple[int, ...]
    parent: Name
    parent_fields: tuple[str, ...]
    on_delete: Action | None
    on_update: Action | None


@dataclass(frozen=True)
class Definition:
    fields: tuple[Field, ...]
    """In the order of a row image."""
    key: Index | None
    """The primary key, or else a unique one on whole columns that cannot be NULL."""
    references: tuple[Reference, ...] = ()
    engine: str = "innodb"
    collation: str | None = None
    """What a new column of text takes."""
    last_id: int = 0
    """The highest that a field has ever had."""

    @property
    def visible(self) -> tuple[Field, ...]:
        return tuple(field for field in self.fields if not field.hidden)

    @property
    def key_ids(self) -> tuple[int, ...]:
        return self.key.fields if self.key else ()

    def field(self, id_: int) -> Field:
        return next(field for field in self.fields if field.id == id_)

    def named(self, name: str) -> Field | None:
        return next((f for f in self.visible if f.name.lower() == name.lower()), None)


@dataclass(frozen=True)
class Table:
    id: str
    name: Name
    definition: Definition

    @property
    def full_name(self) -> str:
        return ".".join(self.name)
