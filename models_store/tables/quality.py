"""Tables of version tests and replays."""

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from models_store.tables.base import Base, BlobName, CreatedAt, Id, JsonObject
from models_store.tables.registry import Version


class TestRow(Base):
    """A version test. It survives its dataset, and the audit log also records its verdict."""

    __tablename__ = "tests"

    id: Mapped[Id]
    version_id: Mapped[str] = mapped_column(
        ForeignKey("versions.id", ondelete="CASCADE"), index=True
    )
    dataset: Mapped[str]
    dataset_name: Mapped[str]
    job: Mapped[str] = mapped_column(ForeignKey("jobs.id"), unique=True)
    client: Mapped[str]
    outcome: Mapped[JsonObject]
    voided: Mapped[JsonObject | None]
    """A `Voiding`, once the test no longer counts."""
    created_at: Mapped[CreatedAt]

    version: Mapped[Version] = relationship(viewonly=True, lazy="joined", innerjoin=True)


class Replay(Base):
    __tablename__ = "replays"

    id: Mapped[Id]
    version_id: Mapped[str] = mapped_column(
        ForeignKey("versions.id", ondelete="CASCADE"), index=True
    )
    against: Mapped[int]
    """The number of the version that it was compared against."""
    job: Mapped[str] = mapped_column(ForeignKey("jobs.id"), unique=True)
    client: Mapped[str]
    outcome: Mapped[JsonObject]
    blob: Mapped[BlobName]
    """A Parquet table of both versions' predictions for every sample."""
    created_at: Mapped[CreatedAt]

    version: Mapped[Version] = relationship(viewonly=True, lazy="joined", innerjoin=True)
