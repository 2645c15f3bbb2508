"""Laboratory values, each stored with the prediction for the same sample."""

from datetime import datetime

from sqlalchemy import JSON, ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from models_store.tables.base import Base


class LabValueBlock(Base):
    """One property's values for one chunk of a batch, or of a run's prediction.

    Values are packed into an array, so a large import writes, and monitoring reads, only a few
    hundred rows.
    """

    __tablename__ = "lab_value_blocks"

    source: Mapped[str] = mapped_column(primary_key=True)
    """A copy of `batch` or `prediction`, whichever is not null."""
    chunk: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    batch: Mapped[str | None] = mapped_column(
        ForeignKey("batches.id", ondelete="CASCADE"), index=True
    )
    prediction: Mapped[str | None] = mapped_column(
        ForeignKey("run_predictions.id", ondelete="CASCADE"), index=True
    )
    # Denormalized from the source, so that monitoring queries batches and runs the same way.
    run: Mapped[str | None]
    version_id: Mapped[str] = mapped_column(index=True)
    client: Mapped[str]
    instrument: Mapped[str | None]
    coverage: Mapped[float]
    predicted_at: Mapped[datetime]

    unit: Mapped[str | None]
    method: Mapped[str | None]
    key_id: Mapped[str]
    """The API key of the latest import. `posted_at` is its time."""
    posted_at: Mapped[datetime]
    packed: Mapped[bytes]
    """An array of `soilcal.quality.value_pairs.PAIR_DTYPE`, sorted by row."""
    ids: Mapped[list[str]] = mapped_column(JSON)
