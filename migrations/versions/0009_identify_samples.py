"""Identify samples by id, instrument, depth, date and position."""

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    pass
