"""Columns shared by the tables that prediction jobs fill."""

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, declared_attr, mapped_column, relationship

from models_store.tables.base import CreatedAt, Id, JsonObject
from models_store.tables.registry import Version


class JobOutputMixin:
    """A row inserted with its job: set `ready` if the job succeeds, and deleted otherwise."""

    id: Mapped[Id]
    job: Mapped[str] = mapped_column(ForeignKey("jobs.id"), unique=True)
    client: Mapped[str] = mapped_column(index=True)
    key_id: Mapped[str]
    ready: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[CreatedAt]


class PredictionMixin(JobOutputMixin):
    """A job output that holds one model version's predictions."""

    version_id: Mapped[str] = mapped_column(ForeignKey("versions.id"), index=True)
    coverage: Mapped[float]
    statuses: Mapped[JsonObject] = mapped_column(default=dict)
    reasons: Mapped[JsonObject] = mapped_column(default=dict)

    @declared_attr
    def model_version(cls) -> Mapped[Version]:
        return relationship(Version, viewonly=True, lazy="joined", innerjoin=True)
