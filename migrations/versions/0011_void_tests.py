"""Record voided tests, and restate passes in which over 20% of the samples had no value."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

MAX_NO_VALUE_FRACTION = 0.2


def upgrade() -> None:
    op.add_column("tests", sa.Column("voided", sa.JSON(), nullable=True))
    connection = op.get_bind()
    tests = sa.table("tests", sa.column("id"), sa.column("outcome", sa.JSON()))
    for test_id in connection.scalars(sa.select(tests.c.id)).all():
        is_selected = tests.c.id == test_id
        outcome = connection.execute(sa.select(tests.c.outcome).where(is_selected)).scalar_one()
        for target in outcome["targets"].values():
            no_value_count = target["left_out"].get("no_value", {"count": 0})["count"]
            total_count = no_value_count + target["samples"]
            if target["passed"] and no_value_count > MAX_NO_VALUE_FRACTION * total_count:
                outcome["passed"] = target["passed"] = False
                target["message"] = (
                    f"Inconclusive. The version gave no value for {no_value_count} of "
                    f"{total_count} samples, and a pass allows {MAX_NO_VALUE_FRACTION:.0%}."
                )
        connection.execute(tests.update().where(is_selected).values(outcome=outcome))
