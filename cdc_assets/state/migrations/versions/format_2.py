"""A staged file may hold cascades."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.add_column(
        "staged_files", sa.Column("cascades", sa.BigInteger, nullable=False, server_default="0")
    )
