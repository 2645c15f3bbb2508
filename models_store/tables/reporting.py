"""The reporting rules of each model."""

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from models_store.tables.base import Base, JsonObject


class ReportingRules(Base):
    __tablename__ = "reporting_rules"

    model: Mapped[str] = mapped_column(
        ForeignKey("models.name", ondelete="CASCADE"), primary_key=True
    )
    rules: Mapped[JsonObject]
    units: Mapped[JsonObject]
    """The unit of each property at the time its rule was set."""
