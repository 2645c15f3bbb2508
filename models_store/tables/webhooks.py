"""Webhook subscriptions and their deliveries."""

from datetime import datetime

from sqlalchemy import JSON, ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from models_store.tables.base import Base, CreatedAt, Id, JsonObject, get_utc_now


class Webhook(Base):
    __tablename__ = "webhooks"

    id: Mapped[Id]
    url: Mapped[str]
    secret: Mapped[str]
    client: Mapped[str | None]
    kinds: Mapped[list[str]] = mapped_column(JSON)
    created_at: Mapped[CreatedAt]
    disabled_at: Mapped[datetime | None]
    paused_until: Mapped[datetime | None]
    """Set when the receiver is overloaded or sends Retry-After."""


class Delivery(Base):
    __tablename__ = "deliveries"

    id: Mapped[Id]
    webhook: Mapped[str] = mapped_column(ForeignKey("webhooks.id", ondelete="CASCADE"), index=True)
    job: Mapped[str]
    body: Mapped[str]
    status: Mapped[str] = mapped_column(default="pending")
    attempts: Mapped[list[JsonObject]] = mapped_column(JSON, default=list)
    due_at: Mapped[datetime | None] = mapped_column(default=get_utc_now, index=True)
    """The time of the next attempt, or None unless the delivery is pending."""
    created_at: Mapped[CreatedAt]
