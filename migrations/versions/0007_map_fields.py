"""Add sites and maps."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    document, time = sa.JSON(none_as_null=True), sa.DateTime(timezone=True)
    op.add_column("run_predictions", sa.Column("cores", document))
    op.create_table(
        "site_proposals",
        sa.Column("run", sa.String, sa.ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("count", sa.Integer, primary_key=True),
        sa.Column("seed", sa.Integer, primary_key=True),
        sa.Column("sites", document, nullable=False),
        sa.Column("created_at", time, nullable=False, index=True),
    )
    op.create_table(
        "maps",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("job", sa.String, sa.ForeignKey("jobs.id"), nullable=False, unique=True),
        sa.Column("client", sa.String, nullable=False, index=True),
        sa.Column("key_id", sa.String, nullable=False),
        sa.Column("ready", sa.Boolean, nullable=False),
        sa.Column("created_at", time, nullable=False, index=True),
        sa.Column("run", sa.String, sa.ForeignKey("runs.id", ondelete="CASCADE"), index=True),
        sa.Column("prediction", sa.String),
        sa.Column("batch", sa.String, sa.ForeignKey("batches.id", ondelete="CASCADE"), index=True),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("model", sa.String, nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("options", document, nullable=False),
        sa.Column("summary", document),
        sa.Column("blob", sa.String(64), nullable=False),
    )
