"""Add instruments and reporting rules to results."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

BATCH_VERSION_QUERY = "SELECT batches.version_id FROM batches WHERE batches.id = batch"
ORIGIN = """
    SELECT '{"model":"' || model || '","version":' || CAST(number AS TEXT) || ','
    FROM versions WHERE versions.id = results.version_id
"""


def upgrade() -> None:
    op.create_table(
        "reporting_rules",
        sa.Column("model", sa.String(), nullable=False),
        sa.Column("rules", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("units", sa.JSON(none_as_null=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["model"], ["models.name"], name=op.f("fk_reporting_rules_model"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("model", name=op.f("pk_reporting_rules")),
    )
    # SQLite would rebuild `results` for a constraint, and so delete its laboratory values.
    for table in ("batch_chunks", "results"):
        op.add_column(table, sa.Column("version_id", sa.String, nullable=False, server_default=""))
        op.add_column(table, sa.Column("instrument", sa.String()))
        op.execute(f"UPDATE {table} SET version_id = ({BATCH_VERSION_QUERY})")
    with op.batch_alter_table("batch_chunks") as chunks:
        chunks.alter_column("version_id", server_default=None)
        chunks.create_foreign_key("fk_batch_chunks_version_id", "versions", ["version_id"], ["id"])
        chunks.create_index("ix_batch_chunks_version_id", ["version_id"])
    named = f"({ORIGIN}) || substr(CAST(result AS TEXT), 2)"
    if op.get_bind().dialect.name == "postgresql":
        named = f"CAST({named} AS JSON)"
    op.execute(f"UPDATE results SET result = {named}")
