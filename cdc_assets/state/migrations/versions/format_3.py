"""Holds, errands, the history of lag, verdicts, upkeep's notes and alerts."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def _key(name: str, kind: Any = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


def _count(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger, nullable=False, server_default="0")


def upgrade() -> None:
    op.add_column("source_tables", _count("last_request"))
    op.add_column("source_tables", _count("pruned_through"))
    op.add_column("table_events", sa.Column("position", sa.Text))
    op.create_table(
        "holds",
        *map(_key, ("replicator", "table_id")),
        _key("sequence", sa.BigInteger),
        _required("kind"),
        _required("time", sa.Double),
        _required("detail"),
    )
    op.create_table(
        "errands",
        *map(_key, ("replicator", "id")),
        _required("kind"),
        sa.Column("arguments", sa.JSON),
        _required("asked_at", sa.Double),
        sa.Column("finished_at", sa.Double),
        sa.Column("outcome", sa.JSON),
        sa.Column("error", sa.JSON),
    )
    op.create_table(
        "delays",
        *map(_key, ("replicator", "target", "table_id")),
        _key("until", sa.Double),
        _required("since", sa.Double),
    )
    op.create_table(
        "verdicts",
        *map(_key, ("replicator", "target", "table_id")),
        _required("time", sa.Double),
        *map(_count, ("copies", "rows", "missing", "extra", "different")),
        sa.Column("error", sa.JSON),
    )
    op.create_table(
        "tendings", *map(_key, ("replicator", "target", "table_id")), _required("notes", sa.JSON)
    )
    op.create_table(
        "alerts",
        *map(_key, ("replicator", "key")),
        _required("payload", sa.JSON),
        _required("raised_at", sa.Double),
        sa.Column("tried_at", sa.Double),
        sa.Column("sent_at", sa.Double),
    )
