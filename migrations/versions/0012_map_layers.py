"""Store the depth layer and the strata of a proposal of sites."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    with op.batch_alter_table("site_proposals") as proposals:
        proposals.add_column(sa.Column("layer", sa.String, nullable=False, server_default=""))
        proposals.add_column(sa.Column("strata", sa.String(64)))
        proposals.drop_constraint("pk_site_proposals", type_="primary")
        proposals.create_primary_key("pk_site_proposals", ["run", "count", "seed", "layer"])
