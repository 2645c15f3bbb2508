"""Tables of datasets and recipe comparisons."""

from sqlalchemy import JSON, ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from models_store.tables.base import Base, BlobName, CreatedAt, Id, JsonObject


class DatasetRow(Base):
    __tablename__ = "datasets"

    id: Mapped[Id]
    name: Mapped[str]
    client: Mapped[str]
    # No foreign key: a parent may be deleted, and its children keep their lineage.
    parents: Mapped[list[str]] = mapped_column(JSON, server_default="[]")
    reason: Mapped[str | None]
    blob: Mapped[BlobName]
    overview: Mapped[JsonObject]
    summary: Mapped[JsonObject] = mapped_column(deferred=True)
    created_at: Mapped[CreatedAt]


class Comparison(Base):
    __tablename__ = "comparisons"

    id: Mapped[Id]
    dataset: Mapped[str] = mapped_column(ForeignKey("datasets.id"), index=True)
    job: Mapped[str] = mapped_column(ForeignKey("jobs.id"), unique=True)
    spec: Mapped[JsonObject]
    leaderboard: Mapped[JsonObject] = mapped_column(deferred=True)
    created_at: Mapped[CreatedAt]
