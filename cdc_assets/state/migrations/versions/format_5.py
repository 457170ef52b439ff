"""Several targets, each with its own copies and errands. Schemas may have shapes."""

import sqlalchemy as sa
from alembic import op

revision = "5"
down_revision = "4"


def upgrade() -> None:
    for name in ("copies", "errands"):
        _key_by_target(sa.Table(name, sa.MetaData(), autoload_with=op.get_bind()))
    op.add_column("requests", sa.Column("only_for", sa.Text))
    op.add_column(
        "replicas", sa.Column("last_request", sa.BigInteger, nullable=False, server_default="0")
    )
    _list_targets()


def _list_targets() -> None:
    """Each replicator had one, and the places of its replicas tell its URL."""
    targets = op.create_table(
        "targets",
        sa.Column("replicator", sa.Text, primary_key=True),
        sa.Column("target", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("paused", sa.Boolean, nullable=False),
        sa.Column("epoch", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("left_at", sa.Double),
    )
    placed_as = sa.column("placed_as", sa.JSON)
    replicas = sa.table("replicas", sa.column("replicator"), sa.column("table_id"), placed_as)
    tables = sa.table("source_tables", *map(sa.column, ("replicator", "table_id", "standing")))
    same = (tables.c[key] == replicas.c[key] for key in ("replicator", "table_id"))
    # The selected ones come last, and win: only they have followed a change of URL.
    query = sa.select(replicas).where(*same).order_by(tables.c.standing == "selected")
    rows = op.get_bind().execute(query)
    urls = {row.replicator: str(row.placed_as[0]) for row in rows if row.placed_as}
    only = {"target": "replica", "name": "replica", "paused": False}
    op.bulk_insert(targets, [only | {"replicator": name, "url": url} for name, url in urls.items()])


def _key_by_target(old: sa.Table) -> None:
    """SQLite cannot alter a primary key, so the table is made anew."""
    columns = [
        sa.Column(
            column.name,
            column.type,
            primary_key=column.primary_key,
            nullable=column.nullable,
            server_default="0" if column.server_default else None,
        )
        for column in old.columns
    ]
    columns.insert(1, sa.Column("target", sa.Text, primary_key=True))
    new = op.create_table(f"{old.name}_5", *columns)
    rows = sa.select(*old.columns, sa.literal("replica"))
    op.execute(new.insert().from_select([*old.columns.keys(), "target"], rows))
    op.drop_table(old.name)
    op.rename_table(new.name, old.name)
