"""Clear the fingerprints of idempotency keys: they depended on the release that computed them."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.execute(sa.table("receipts", sa.column("fingerprint")).update().values(fingerprint=""))
