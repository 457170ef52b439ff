"""The first format."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "replicators",
        sa.Column("replicator", sa.Text, primary_key=True),
        sa.Column("incarnation", sa.Text, nullable=False),
        sa.Column("paused", sa.Boolean, nullable=False),
        sa.Column("source_offset", sa.Text),
        sa.Column("source_memory", sa.JSON),
        sa.Column("source_error", sa.JSON),
        sa.Column("read_through", sa.Double),
        sa.Column("last_batch", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("last_sequence", sa.BigInteger, nullable=False, server_default="0"),
    )
    op.create_table(
        "leases",
        sa.Column("replicator", sa.Text, primary_key=True),
        sa.Column("epoch", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.Column("host", sa.Text),
        sa.Column("pid", sa.BigInteger),
        sa.Column("label", sa.Text),
    )
    op.create_table(
        "requests",
        sa.Column("replicator", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("table_id", sa.Text, nullable=False),
    )
    op.create_table(
        "source_tables",
        sa.Column("replicator", sa.Text, primary_key=True),
        sa.Column("table_id", sa.Text, primary_key=True),
        sa.Column("schema_name", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("standing", sa.Text, nullable=False),
        sa.Column("schema_version", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("refusal", sa.JSON),
        sa.Column("waiting", sa.Text),
        sa.Column("warnings", sa.JSON),
        sa.Column("memory", sa.JSON),
        sa.Column("last_change", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("last_doubt", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("inserts", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("updates", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("deletes", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("ddl", sa.BigInteger, nullable=False, server_default="0"),
    )
    op.create_table(
        "schemas",
        sa.Column("replicator", sa.Text, primary_key=True),
        sa.Column("table_id", sa.Text, primary_key=True),
        sa.Column("version", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("definition", sa.JSON, nullable=False),
    )
    op.create_table(
        "batches",
        sa.Column("replicator", sa.Text, primary_key=True),
        sa.Column("last_sequence", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("batch_id", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("source_offset", sa.Text, nullable=False),
        sa.Column("source_time", sa.Double, nullable=False),
        sa.Column("staged_at", sa.Double, nullable=False),
        sa.Column("changes", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("size", sa.BigInteger, nullable=False, server_default="0"),
    )
    op.create_table(
        "staged_files",
        sa.Column("replicator", sa.Text, primary_key=True),
        sa.Column("table_id", sa.Text, primary_key=True),
        sa.Column("last_sequence", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("first_sequence", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("path", sa.Text, nullable=False),
        sa.Column("format", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("schema_version", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("size", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("inserts", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("updates", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("deletes", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("left_out", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("rescued", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("first_commit_time", sa.Double, nullable=False),
    )
    op.create_table(
        "table_events",
        sa.Column("replicator", sa.Text, primary_key=True),
        sa.Column("table_id", sa.Text, primary_key=True),
        sa.Column("sequence", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("transaction_id", sa.BigInteger),
        sa.Column("detail", sa.Text),
    )
    op.create_table(
        "replicas",
        sa.Column("replicator", sa.Text, primary_key=True),
        sa.Column("target", sa.Text, primary_key=True),
        sa.Column("table_id", sa.Text, primary_key=True),
        sa.Column("location", sa.Text, nullable=False),
        sa.Column("placed_as", sa.JSON),
        sa.Column("moving_to", sa.Text),
        sa.Column("step", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("latest_applied", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("schema_version", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("copied_after", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("version", sa.BigInteger),
        sa.Column("doubt", sa.Text),
        sa.Column("error", sa.JSON),
        sa.Column("copies", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("copied_rows", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("failures", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("rescued", sa.BigInteger, nullable=False, server_default="0"),
    )
    op.create_table(
        "steps",
        sa.Column("replicator", sa.Text, primary_key=True),
        sa.Column("target", sa.Text, primary_key=True),
        sa.Column("table_id", sa.Text, primary_key=True),
        sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("after", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("through", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("schema_version", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("rescued", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("copy_id", sa.Text),
        sa.Column("began_at", sa.Double, nullable=False),
        sa.Column("version", sa.BigInteger),
    )
    op.create_table(
        "copies",
        sa.Column("replicator", sa.Text, primary_key=True),
        sa.Column("table_id", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("after", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("schema_version", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("chunks", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("watermark", sa.JSON, nullable=False),
        sa.Column("began_at", sa.Double, nullable=False),
    )
    op.create_table(
        "chunks",
        sa.Column("replicator", sa.Text, primary_key=True),
        sa.Column("copy_id", sa.Text, primary_key=True),
        sa.Column("path", sa.Text, primary_key=True),
        sa.Column("bounds", sa.JSON, nullable=False),
        sa.Column("watermark", sa.JSON, nullable=False),
        sa.Column("format", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("rows", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("rescued", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("size", sa.BigInteger, nullable=False, server_default="0"),
    )
    op.create_table(
        "cuts",
        sa.Column("replicator", sa.Text, primary_key=True),
        sa.Column("target", sa.Text, primary_key=True),
        sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("sequence", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("source_offset", sa.Text, nullable=False),
        sa.Column("source_time", sa.Double, nullable=False),
    )
    op.create_table(
        "cut_entries",
        sa.Column("replicator", sa.Text, primary_key=True),
        sa.Column("target", sa.Text, primary_key=True),
        sa.Column("table_id", sa.Text, primary_key=True),
        sa.Column("cut", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("name", sa.Text),
        sa.Column("version", sa.BigInteger),
    )
    op.create_index("batches_by_time", "batches", ["replicator", "staged_at"])
