"""The audit log table."""

from sqlalchemy.orm import Mapped, mapped_column

from models_store.tables.base import Base, CreatedAt, JsonObject


class AuditEntry(Base):
    """An append-only record of a change. It has no foreign keys, so it outlives its subject."""

    __tablename__ = "audit_entries"

    id: Mapped[int] = mapped_column(primary_key=True)
    action: Mapped[str] = mapped_column(index=True)
    subject: Mapped[str]
    model: Mapped[str | None] = mapped_column(index=True)
    version: Mapped[int | None]
    before: Mapped[JsonObject | None]
    after: Mapped[JsonObject | None]
    reason: Mapped[str | None]
    client: Mapped[str]
    key_id: Mapped[str]
    created_at: Mapped[CreatedAt]
