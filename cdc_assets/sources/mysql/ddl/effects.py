"""What a statement does. Names are spelled as it spelled them."""

from dataclasses import dataclass, field

from cdc_assets.sources.mysql.ddl.clauses import Clause
from cdc_assets.sources.mysql.ddl.tokens import Dialect
from cdc_assets.sources.mysql.definition import Name


@dataclass(frozen=True)
class Create:
    """Unless it `replaces`, a table of that name that exists is left as it is."""

    name: Name
    replaces: bool


@dataclass(frozen=True)
class Drop:
    name: Name


@dataclass(frozen=True)
class DropDatabase:
    database: str


@dataclass(frozen=True)
class Truncate:
    name: Name


@dataclass(frozen=True)
class Rename:
    pairs: tuple[tuple[Name, Name], ...]
    """Old and new names, in order. They may be of views, or of nothing."""


@dataclass(frozen=True)
class Alter:
    name: Name
    # They hold the statement's constants, which no message may show.
    clauses: tuple[Clause, ...] = field(repr=False)
    dialect: Dialect


@dataclass(frozen=True)
class Doubt:
    """The table's rows or definition changed in a way that we do not follow."""

    name: Name
    reason: str


@dataclass(frozen=True)
class DropProgram:
    """A trigger, view or routine is dropped or replaced."""


@dataclass(frozen=True)
class Write:
    """Rows may have changed with no row event."""

    # A guess can be any word of the statement, so no message may show these either.
    names: tuple[Name, ...] = field(repr=False)
    """Every name in it that could be of a table that it writes, a view or a routine."""


Effect = Create | Drop | DropDatabase | Truncate | Rename | Alter | Doubt | DropProgram | Write
