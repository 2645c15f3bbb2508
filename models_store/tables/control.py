"""Check soils, their control charts, and each batch's record of them."""

from datetime import datetime

from sqlalchemy import JSON, ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from models_store.tables.base import Base, CreatedAt, Id, JsonObject
from models_store.tables.registry import Version


class CheckSoil(Base):
    __tablename__ = "check_soils"

    id: Mapped[str] = mapped_column(primary_key=True)
    """The sample id under which it is scanned."""
    created_at: Mapped[CreatedAt]
    removed_at: Mapped[datetime | None]
    """A removed check soil keeps its row, so that its charts and signals are retained."""

    members: Mapped[list[CheckSoilClient]] = relationship(
        cascade="all, delete-orphan", lazy="selectin"
    )

    @property
    def clients(self) -> list[str]:
        return sorted(member.client for member in self.members)


class CheckSoilClient(Base):
    """A client whose samples with the check soil's id are scans of it."""

    __tablename__ = "check_soil_clients"

    check_soil: Mapped[str] = mapped_column(
        ForeignKey("check_soils.id", ondelete="CASCADE"), primary_key=True
    )
    client: Mapped[str] = mapped_column(primary_key=True)


class ControlChart(Base):
    """One quantity of one check soil on one instrument, shared by the check soil's clients."""

    __tablename__ = "control_charts"

    id: Mapped[Id]
    check_soil: Mapped[str] = mapped_column(
        ForeignKey("check_soils.id", ondelete="CASCADE"), index=True
    )
    client: Mapped[str]
    """The client that sent its first scan."""
    instrument: Mapped[str | None]
    version_id: Mapped[str | None] = mapped_column(ForeignKey("versions.id", ondelete="CASCADE"))
    """Null for the mean absorbance, whose chart continues across promotions."""
    quantity: Mapped[str]
    state: Mapped[JsonObject]
    created_at: Mapped[CreatedAt]
    closed_at: Mapped[datetime | None]

    version: Mapped[Version | None] = relationship(viewonly=True, lazy="joined")


class ControlPoint(Base):
    """One scan on a chart, with the score and run rule computed when it was added."""

    __tablename__ = "control_points"

    id: Mapped[int] = mapped_column(primary_key=True)
    chart: Mapped[str] = mapped_column(
        ForeignKey("control_charts.id", ondelete="CASCADE"), index=True
    )
    batch: Mapped[str] = mapped_column(ForeignKey("batches.id", ondelete="CASCADE"), index=True)
    client: Mapped[str] = mapped_column(server_default="")
    """The client that submitted the batch."""
    value: Mapped[float | None]
    score: Mapped[float | None]
    rule: Mapped[str | None]
    created_at: Mapped[CreatedAt]

    chart_row: Mapped[ControlChart] = relationship(viewonly=True, lazy="joined", innerjoin=True)


class ControlSnapshot(Base):
    """The control state when a batch finished. Exports read this, never the live charts."""

    __tablename__ = "control_snapshots"

    batch: Mapped[str] = mapped_column(
        ForeignKey("batches.id", ondelete="CASCADE"), primary_key=True
    )
    created_at: Mapped[CreatedAt]
    sample_ids: Mapped[list[str]] = mapped_column(JSON)
    """The batch's samples that were check soils, spelled as in the batch."""
    signals: Mapped[list[JsonObject] | None] = mapped_column(JSON(none_as_null=True))
    """`CheckScan` documents of the batch's own signals and the standing ones. Null if none."""
    scans: Mapped[list[JsonObject]] = mapped_column(JSON, deferred=True)
    """`CheckScan` documents of the batch's day, on its instruments."""


class BatchAddendum(Base):
    """An event after a batch finished that affects the validity of its results. Append-only."""

    __tablename__ = "batch_addenda"

    id: Mapped[int] = mapped_column(primary_key=True)
    batch: Mapped[str] = mapped_column(ForeignKey("batches.id", ondelete="CASCADE"), index=True)
    code: Mapped[str]
    message: Mapped[str]
    check_soil: Mapped[str]
    source_batch: Mapped[str | None] = mapped_column(index=True)
    """The batch that held the scan. No foreign key: that batch may be deleted."""
    created_at: Mapped[CreatedAt]
