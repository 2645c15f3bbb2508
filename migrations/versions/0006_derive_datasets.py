"""Give a dataset several parents, and a reason."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("datasets", sa.Column("parents", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("datasets", sa.Column("reason", sa.String()))
    datasets = sa.table("datasets", sa.column("parent"), sa.column("parents", sa.JSON()))
    parents = sa.select(datasets.c.parent).where(datasets.c.parent.is_not(None)).distinct()
    for parent in op.get_bind().scalars(parents).all():
        op.get_bind().execute(
            datasets.update().where(datasets.c.parent == parent).values(parents=[parent])
        )
    op.drop_column("datasets", "parent")
