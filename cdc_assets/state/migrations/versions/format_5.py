"""Each target has its own copies and errands. Schemas may have shapes, which 4 would ignore."""

import sqlalchemy as sa
from alembic import op

revision = "5"
down_revision = "4"


def upgrade() -> None:
    for name in ("copies", "errands"):
        _key_by_target(sa.Table(name, sa.MetaData(), autoload_with=op.get_bind()))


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
