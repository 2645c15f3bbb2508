"""Tables of runs, site proposals and maps. Readings and results are blobs, one per chunk."""

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from models_store.tables.base import Base, BlobName, CreatedAt, JsonObject
from models_store.tables.mixins import JobOutputMixin, PredictionMixin


class Run(JobOutputMixin, Base):
    __tablename__ = "runs"

    name: Mapped[str]
    overview: Mapped[JsonObject]

    predictions: Mapped[list[RunPrediction]] = relationship(
        viewonly=True,
        primaryjoin="and_(Run.id == RunPrediction.run, RunPrediction.ready)",
        order_by="RunPrediction.created_at.desc()",
    )
    proposals: Mapped[list[SiteProposal]] = relationship(
        viewonly=True, order_by="SiteProposal.created_at.desc()"
    )


class RunChunk(Base):
    __tablename__ = "run_chunks"

    run: Mapped[str] = mapped_column(ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    blob: Mapped[BlobName]


class RunPrediction(PredictionMixin, Base):
    __tablename__ = "run_predictions"

    run: Mapped[str] = mapped_column(ForeignKey("runs.id"), index=True)
    cores: Mapped[JsonObject | None]
    """`CoreDiagnostics` by property, if the run was calibrated on its own cores."""


class PredictedChunk(Base):
    __tablename__ = "predicted_chunks"

    prediction: Mapped[str] = mapped_column(
        ForeignKey("run_predictions.id", ondelete="CASCADE"), primary_key=True
    )
    number: Mapped[int] = mapped_column(primary_key=True)
    blob: Mapped[BlobName]


class SiteProposal(Base):
    """A proposal of sampling sites. Within a run, a site name always identifies one position."""

    __tablename__ = "site_proposals"

    run: Mapped[str] = mapped_column(ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True)
    count: Mapped[int] = mapped_column(primary_key=True)
    seed: Mapped[int] = mapped_column(primary_key=True)
    layer: Mapped[str] = mapped_column(primary_key=True, server_default="")
    """The requested layer, or an empty string."""
    strata: Mapped[BlobName | None]
    """None for a proposal of cluster centres, which release 0.2.0 created."""
    sites: Mapped[JsonObject]
    """Longitude, latitude and reading id, by site name."""
    created_at: Mapped[CreatedAt]


class Map(JobOutputMixin, Base):
    """A map of a run's prediction or of batches. Until it is ready, `blob` holds its survey."""

    __tablename__ = "maps"

    run: Mapped[str | None] = mapped_column(ForeignKey("runs.id", ondelete="CASCADE"), index=True)
    prediction: Mapped[str | None]
    name: Mapped[str]
    model: Mapped[str]
    version: Mapped[int]
    options: Mapped[JsonObject]
    summary: Mapped[JsonObject | None]
    blob: Mapped[BlobName]

    batch_links: Mapped[list[MapBatch]] = relationship(
        order_by="MapBatch.position", lazy="selectin", cascade="all, delete-orphan"
    )

    @property
    def batch_ids(self) -> list[str]:
        return [link.batch for link in self.batch_links]


class MapBatch(Base):
    """One batch of a map. `position` is 0 for the oldest."""

    __tablename__ = "map_batches"

    map: Mapped[str] = mapped_column(ForeignKey("maps.id", ondelete="CASCADE"), primary_key=True)
    batch: Mapped[str] = mapped_column(
        ForeignKey("batches.id", ondelete="CASCADE"), primary_key=True, index=True
    )
    position: Mapped[int]
