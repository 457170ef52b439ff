"""What an application does to its database, and what the replicator must make of it."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Scenario:
    """`setup` and each step are scripts, in which a statement outside BEGIN commits by itself.

    A step may also be a function of the `Database`. Each script has a session of its own.
    Unless a field says otherwise, every table must end equal to its replica, copied only once.
    """

    name: str
    setup: str
    steps: list[str | Callable]
    # The log cannot tell what happened, so a second copy is a right answer.
    may_recopy: bool = False
    # By column, exactly the texts that `_rescued` holds after the last step.
    rescued: dict[str, set[str]] = field(default_factory=dict)
    # By `schema.table`, a pattern for the message with which that table fails.
    refused: dict[str, str] = field(default_factory=dict)
    # The numbers of steps done at which `refused` holds; None for always.
    refused_after: set[int] | None = None
    # Keys of the replicator in cdc.yaml, beside `source` and `target`.
    config: dict = field(default_factory=dict)
    # Attributes or global grants of a role that owns the database and replicates it.
    role: str | None = None
    encoding: str | None = None
    # Scenarios share a server only with those that ask for the same settings.
    server: dict[str, str] = field(default_factory=dict)
    # It shares with none, because it does to the log what would disturb other readers.
    alone: bool = False
    # The replicator's URL names no database. This implies `alone`.
    whole_server: bool = False
    # The kinds of server that lack its SQL.
    not_on: tuple[str, ...] = ()

    @property
    def server_key(self):
        """Equal for scenarios that may share a server, and empty for the suite's own server."""
        return self.name if self.alone or self.whole_server else frozenset(self.server.items())

    def refusals(self, steps_done):
        holds = self.refused_after is None or steps_done in self.refused_after
        return self.refused if holds else {}
