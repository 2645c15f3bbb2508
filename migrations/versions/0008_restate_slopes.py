"""Convert stored slopes to the regression of reference on predicted values."""

import sqlalchemy as sa
from alembic import op

from soilcal.core.format_migrations import convert_slopes

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    connection = op.get_bind()
    for name, column in ("versions", "description"), ("comparisons", "leaderboard"):
        table = sa.table(name, sa.column("id"), sa.column(column, sa.JSON()))
        for row_id in connection.scalars(sa.select(table.c.id)).all():
            is_selected = table.c.id == row_id
            document = connection.scalar(sa.select(table.c[column]).where(is_selected))
            connection.execute(
                table.update().where(is_selected).values({column: convert_slopes(document)})
            )
