"""Store whether a model may be downloaded for offline use, and each version's ONNX file."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.add_column(
        "models", sa.Column("offline", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.create_table(
        "onnx_files",
        sa.Column("version_id", sa.String(), nullable=False),
        sa.Column("fingerprint", sa.String(), nullable=False),
        sa.Column("blob", sa.String(64), nullable=False),
        sa.PrimaryKeyConstraint("version_id", name="pk_onnx_files"),
        sa.ForeignKeyConstraint(
            ["version_id"],
            ["versions.id"],
            name="fk_onnx_files_version_id",
            ondelete="CASCADE",
        ),
    )
