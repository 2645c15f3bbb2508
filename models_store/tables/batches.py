"""Batches, and each sample's result."""

from sqlalchemy import BigInteger, ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from models_store.tables.base import Base, BlobName, JsonObject
from models_store.tables.mixins import PredictionMixin
from models_store.tables.registry import Version


class Batch(PredictionMixin, Base):
    """A batch. `version_id` is that of its first sample: other instruments may use another."""

    __tablename__ = "batches"
    __table_args__ = (Index(None, "client", "sequence"),)

    name: Mapped[str | None]
    overview: Mapped[JsonObject]
    sequence: Mapped[int | None] = mapped_column(BigInteger, index=True)
    """Its order for cursors, which `models_store.results.cursors` assigns after it is ready."""


class BatchCounter(Base):
    """The last `Batch.sequence` that was assigned. The table has at most one row."""

    __tablename__ = "batch_counter"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    sequence: Mapped[int] = mapped_column(BigInteger)


class BatchChunk(Base):
    """Samples from one instrument, and the version that predicts them."""

    __tablename__ = "batch_chunks"

    batch: Mapped[str] = mapped_column(
        ForeignKey("batches.id", ondelete="CASCADE"), primary_key=True
    )
    number: Mapped[int] = mapped_column(primary_key=True)
    blob: Mapped[BlobName]
    version_id: Mapped[str] = mapped_column(ForeignKey("versions.id"), index=True)
    instrument: Mapped[str | None]

    model_version: Mapped[Version] = relationship(viewonly=True)


class SampleResult(Base):
    """One result. `position` is its index in the batch, and `row` its index in `chunk`."""

    __tablename__ = "results"

    batch: Mapped[str] = mapped_column(
        ForeignKey("batches.id", ondelete="CASCADE"), primary_key=True
    )
    position: Mapped[int] = mapped_column(primary_key=True)
    sample_id: Mapped[str] = mapped_column(index=True)
    chunk: Mapped[int]
    row: Mapped[int]
    scans: Mapped[int]
    # Denormalized from the chunk, so that results are filtered without a join.
    version_id: Mapped[str] = mapped_column(server_default="")
    instrument: Mapped[str | None]
    result: Mapped[JsonObject]
    details: Mapped[JsonObject]

    batch_row: Mapped[Batch] = relationship(viewonly=True)


class SampleReceipt(Base):
    """A sample's idempotency key, and its result's position."""

    __tablename__ = "sample_receipts"
    # Not unique: the rows of a deleted batch remain until they are purged.
    __table_args__ = (Index(None, "client", "key"),)

    batch: Mapped[str] = mapped_column(
        ForeignKey("batches.id", ondelete="CASCADE"), primary_key=True
    )
    position: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    client: Mapped[str]
    fingerprints: Mapped[str]
    """One for each scan that was stored with the key, separated by spaces."""
