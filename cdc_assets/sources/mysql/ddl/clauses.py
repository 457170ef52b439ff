"""The parts of an ALTER TABLE."""

from dataclasses import dataclass
from typing import Literal

from cdc_assets.sources.mysql.ddl.tokens import Token
from cdc_assets.sources.mysql.definition import Field

EXPRESSION = Token("symbol", "(")
"""Stands for a default that is not a constant."""


@dataclass(frozen=True)
class Declaration:
    """A column as a statement gives it."""

    field: Field
    """With no id, no default, and only the character set and collation that it names."""
    null: bool | None = None
    """Whether it says NULL or NOT NULL, if either."""
    default: Token | None = None
    binary: bool = False
    """Whether it asks for its character set's binary collation."""
    rounds: bool = False
    """A float(M,D) or double(M,D)."""
    first: bool = False
    after: str | None = None


@dataclass(frozen=True)
class AddColumn:
    declaration: Declaration
    optional: bool
    """IF NOT EXISTS here, and IF EXISTS in the other clauses."""


@dataclass(frozen=True)
class ChangeColumn:
    column: str
    declaration: Declaration
    optional: bool


@dataclass(frozen=True)
class DropColumn:
    column: str
    optional: bool


@dataclass(frozen=True)
class RenameColumn:
    column: str
    to: str
    optional: bool


@dataclass(frozen=True)
class SetDefault:
    column: str
    default: Token | None
    optional: bool


@dataclass(frozen=True)
class AddUnique:
    columns: tuple[str, ...]
    """Without its expressions."""
    hashed: bool


@dataclass(frozen=True)
class DropConstraint:
    name: str
    kind: Literal["index", "foreign key", "any"]


@dataclass(frozen=True)
class RenameIndex:
    name: str
    to: str


@dataclass(frozen=True)
class Option:
    name: Literal["engine", "charset", "collation", "algorithm"]
    value: str


@dataclass(frozen=True)
class Harmless:
    """It changes nothing that a Definition holds, though it may rebuild the table."""


@dataclass(frozen=True)
class Unfollowed:
    reason: str


ColumnClause = ChangeColumn | DropColumn | RenameColumn | SetDefault
Clause = (
    AddColumn
    | ColumnClause
    | AddUnique
    | DropConstraint
    | RenameIndex
    | Option
    | Harmless
    | Unfollowed
)
