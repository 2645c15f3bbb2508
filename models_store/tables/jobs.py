"""Jobs, their tasks, and their references to datasets and versions."""

from datetime import datetime

from sqlalchemy import BigInteger, ForeignKey, Index, false
from sqlalchemy.orm import Mapped, mapped_column

from models_store.tables.base import Base, BlobName, CreatedAt, Id, JsonObject


class Job(Base):
    __tablename__ = "jobs"
    __table_args__ = (Index(None, "client", "claimed_at"),)

    id: Mapped[Id]
    kind: Mapped[str]
    client: Mapped[str] = mapped_column(index=True)
    key_id: Mapped[str]
    status: Mapped[str] = mapped_column(default="queued", index=True)
    spec: Mapped[JsonObject]
    stages: Mapped[JsonObject]
    """The task count of each stage, in execution order."""
    layout: Mapped[str] = mapped_column(server_default="")
    """Identifies how the job is partitioned into tasks."""
    stage: Mapped[str]
    compiling: Mapped[bool] = mapped_column(server_default=false())
    units_done: Mapped[int] = mapped_column(default=0)
    seconds: Mapped[float] = mapped_column(default=0.0)
    size: Mapped[int] = mapped_column(BigInteger, server_default="0")
    """The bytes that the job has stored or reserved."""
    result: Mapped[JsonObject | None]
    error: Mapped[JsonObject | None]
    created_at: Mapped[CreatedAt]
    started_at: Mapped[datetime | None]
    claimed_at: Mapped[datetime | None]
    """When a worker last claimed one of its tasks."""
    advanced_at: Mapped[datetime | None]
    """When it was last restarted, or a task finished."""
    finished_at: Mapped[datetime | None]

    @property
    def units(self) -> int:
        return sum(self.stages.values())

    @property
    def progress(self) -> float:
        return self.units_done / self.units


class Task(Base):
    """One worker's part of a stage. Inserted when the stage starts; deleted when the job ends."""

    __tablename__ = "units"
    __table_args__ = (Index(None, "status", "job", "number"),)

    job: Mapped[str] = mapped_column(ForeignKey("jobs.id"), primary_key=True)
    stage: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    status: Mapped[str] = mapped_column(default="queued")
    attempt: Mapped[int] = mapped_column(default=0)
    failures: Mapped[int] = mapped_column(default=0)
    holder: Mapped[str | None]
    held_until: Mapped[datetime | None]
    output: Mapped[BlobName | None]


class JobInput(Base):
    """A reference that prevents deletion of a dataset until the job ends."""

    __tablename__ = "job_inputs"

    job: Mapped[str] = mapped_column(ForeignKey("jobs.id"), primary_key=True)
    dataset: Mapped[str] = mapped_column(ForeignKey("datasets.id"), primary_key=True)


class JobVersion(Base):
    """A reference that prevents deletion of a version until the job ends."""

    __tablename__ = "job_versions"

    job: Mapped[str] = mapped_column(ForeignKey("jobs.id"), primary_key=True)
    version: Mapped[str] = mapped_column(ForeignKey("versions.id"), primary_key=True)
