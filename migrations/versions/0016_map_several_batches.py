"""Let a map have several batches as its source."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    query = sa.text("SELECT id AS map, batch, 0 AS position FROM maps WHERE batch IS NOT NULL")
    links = [dict(row) for row in op.get_bind().execute(query).mappings()]
    # SQLite recreates `maps` here, so nothing may reference it yet.
    with op.batch_alter_table("maps") as maps:
        maps.drop_index("ix_maps_batch")
        maps.drop_column("batch")
    table = op.create_table(
        "map_batches",
        sa.Column("map", sa.String, sa.ForeignKey("maps.id", ondelete="CASCADE"), primary_key=True),
        sa.Column(
            "batch",
            sa.String,
            sa.ForeignKey("batches.id", ondelete="CASCADE"),
            primary_key=True,
            index=True,
        ),
        sa.Column("position", sa.Integer, nullable=False),
    )
    op.bulk_insert(table, links)
