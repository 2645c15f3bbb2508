"""Add the columns for fair scheduling, and for upgrades while a job is running."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for column in (
        sa.Column("layout", sa.String(), nullable=False, server_default=""),
        sa.Column("compiling", sa.Boolean(), nullable=False, server_default=sa.false()),
        sa.Column("size", sa.BigInteger(), nullable=False, server_default="0"),
        sa.Column("claimed_at", sa.DateTime(timezone=True)),
        sa.Column("advanced_at", sa.DateTime(timezone=True)),
    ):
        op.add_column("jobs", column)
    op.create_index("ix_jobs_client_claimed_at", "jobs", ["client", "claimed_at"])
    # Workers of 0.1 ignore layouts. The rename stops them from claiming or finishing a task.
    op.alter_column("units", "leased_until", new_column_name="held_until")
    op.add_column("units", sa.Column("holder", sa.String()))
    op.execute("UPDATE units SET status = 'queued' WHERE status = 'running'")
    op.add_column("webhooks", sa.Column("paused_until", sa.DateTime(timezone=True)))
    op.create_table(
        "job_versions",
        sa.Column("job", sa.String(), sa.ForeignKey("jobs.id"), primary_key=True),
        sa.Column("version", sa.String(), sa.ForeignKey("versions.id"), primary_key=True),
    )
