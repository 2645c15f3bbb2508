"""Store the idempotency keys of samples, and the order of batches for cursors."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.create_table(
        "sample_receipts",
        sa.Column(
            "batch", sa.String, sa.ForeignKey("batches.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("key", sa.String, primary_key=True),
        sa.Column("client", sa.String, nullable=False),
        sa.Column("fingerprints", sa.String, nullable=False),
    )
    op.create_index("ix_sample_receipts_client_key", "sample_receipts", ["client", "key"])
    op.create_table(
        "batch_counter",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("sequence", sa.BigInteger, nullable=False),
    )
    op.add_column("batches", sa.Column("sequence", sa.BigInteger))
    op.create_index("ix_batches_sequence", "batches", ["sequence"])
    op.create_index("ix_batches_client_sequence", "batches", ["client", "sequence"])
