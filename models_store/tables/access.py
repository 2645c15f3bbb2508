"""API keys and idempotency records."""

from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from models_store.tables.base import Base, CreatedAt, Id


class Key(Base):
    __tablename__ = "keys"

    id: Mapped[Id]
    digest: Mapped[str] = mapped_column(unique=True)
    client: Mapped[str]
    role: Mapped[str]
    label: Mapped[str | None]
    ending: Mapped[str | None]
    """The last characters of the secret, so that its holder can identify the key."""
    from_setting: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[CreatedAt]
    revoked_at: Mapped[datetime | None]


class IdempotencyRecord(Base):
    """The id of the resource that a request with an Idempotency-Key created."""

    __tablename__ = "receipts"

    client: Mapped[str] = mapped_column(primary_key=True)
    route: Mapped[str] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    fingerprint: Mapped[str]
    """Empty in rows from before revision 0013, when fingerprints depended on the release."""
    resource: Mapped[str]
    created_at: Mapped[CreatedAt]
