"""What an application does to its database, and what the replicator must make of it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Scenario:
    """`setup` and each step are psql scripts, so a statement outside BEGIN commits by itself.

    Unless a field says otherwise, every table must end equal to its replica, copied only once.
    """

    name: str
    setup: str
    steps: list[str]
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
    # Attributes of a role that owns the database and replicates it, in place of the superuser.
    role: str | None = None
    encoding: str | None = None
    # Scenarios share a server only with those that ask for the same settings.
    server: dict[str, str] = field(default_factory=dict)

    def refusals(self, steps_done):
        holds = self.refused_after is None or steps_done in self.refused_after
        return self.refused if holds else {}
