"""Add policies, instruments' versions and the audit log."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

DOCUMENT = sa.JSON(none_as_null=True)
TIMESTAMP_TYPE = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.add_column("keys", sa.Column("label", sa.String()))
    op.add_column("keys", sa.Column("ending", sa.String()))
    op.add_column("versions", sa.Column("client", sa.String()))
    op.execute("UPDATE versions SET client = (SELECT client FROM jobs WHERE id = versions.job)")
    op.create_table(
        "instruments",
        sa.Column("model", sa.String(), sa.ForeignKey("models.name"), primary_key=True),
        sa.Column("name", sa.String(), primary_key=True),
        sa.Column(
            "version_id", sa.String(), sa.ForeignKey("versions.id"), nullable=False, index=True
        ),
    )
    op.create_table(
        "policies",
        sa.Column("model", sa.String(), primary_key=True),
        sa.Column("requirements", DOCUMENT, nullable=False),
    )
    op.create_table(
        "approvals",
        sa.Column(
            "version_id",
            sa.String(),
            sa.ForeignKey("versions.id", ondelete="CASCADE"),
            primary_key=True,
        ),
        sa.Column("client", sa.String(), primary_key=True),
    )
    log = op.create_table(
        "audit_entries",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("action", sa.String(), nullable=False, index=True),
        sa.Column("subject", sa.String(), nullable=False),
        sa.Column("model", sa.String(), index=True),
        sa.Column("version", sa.Integer()),
        sa.Column("before", DOCUMENT),
        sa.Column("after", DOCUMENT),
        sa.Column("reason", sa.String()),
        sa.Column("client", sa.String(), nullable=False),
        sa.Column("key_id", sa.String(), nullable=False),
        sa.Column("created_at", TIMESTAMP_TYPE, nullable=False, index=True),
    )
    moves = sa.Table("alias_moves", sa.MetaData(), autoload_with=op.get_bind())
    for move in op.get_bind().execute(sa.select(moves).order_by(moves.c.id)).all():
        entry = log.insert().values(
            action="alias_moved",
            subject=move.alias,
            model=move.model,
            version=move.version,
            before=move.previous and {"version": move.previous},
            after=move.version and {"version": move.version},
            client=move.client,
            key_id=move.key_id,
            created_at=move.created_at,
        )
        op.execute(entry)
    op.drop_table("alias_moves")
