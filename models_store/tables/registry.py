"""Tables of models, versions, aliases, instrument assignments, policies and approvals."""

from typing import ClassVar

from sqlalchemy import ForeignKey, UniqueConstraint, false
from sqlalchemy.orm import Mapped, mapped_column, relationship

from models_store.tables.base import Base, BlobName, CreatedAt, Id, JsonObject


class Model(Base):
    __tablename__ = "models"

    name: Mapped[str] = mapped_column(primary_key=True)
    last_number: Mapped[int] = mapped_column(default=0)
    """The highest version number so far. Numbers of deleted versions are not reused."""
    offline: Mapped[bool] = mapped_column(default=False, server_default=false())
    """Whether `predict` keys may download released versions as ONNX."""
    created_at: Mapped[CreatedAt]

    versions: Mapped[list[Version]] = relationship(viewonly=True, order_by="Version.number")
    policy: Mapped[Policy | None] = relationship(
        viewonly=True, primaryjoin="foreign(Policy.model) == Model.name"
    )


class Version(Base):
    __tablename__ = "versions"
    __table_args__ = (UniqueConstraint("model", "number"),)

    id: Mapped[Id]
    model: Mapped[str] = mapped_column(ForeignKey("models.name"))
    number: Mapped[int]
    dataset: Mapped[str | None] = mapped_column(ForeignKey("datasets.id"), index=True)
    job: Mapped[str | None] = mapped_column(ForeignKey("jobs.id"), unique=True)
    origin: Mapped[JsonObject | None]
    client: Mapped[str | None]
    """The client that created or imported it. Null for versions that release 0.1 imported."""
    blob: Mapped[BlobName]
    units: Mapped[JsonObject]
    """Each target's unit."""
    description: Mapped[JsonObject] = mapped_column(deferred=True)
    created_at: Mapped[CreatedAt]

    aliases: Mapped[list[Alias]] = relationship(viewonly=True, order_by="Alias.name")
    instruments: Mapped[list[InstrumentAssignment]] = relationship(
        viewonly=True, order_by="InstrumentAssignment.name"
    )
    approvals: Mapped[list[Approval]] = relationship(viewonly=True, order_by="Approval.client")


class OnnxFile(Base):
    """The cached ONNX file of a version."""

    __tablename__ = "onnx_files"

    version_id: Mapped[str] = mapped_column(
        ForeignKey("versions.id", ondelete="CASCADE"), primary_key=True
    )
    fingerprint: Mapped[str]
    """A hash of the inputs from which the file was built."""
    blob: Mapped[BlobName]


class VersionPointer(Base):
    """A named reference to one version of a model: an alias or an instrument assignment."""

    __abstract__ = True
    noun: ClassVar[str]

    model: Mapped[str] = mapped_column(ForeignKey("models.name"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    version_id: Mapped[str] = mapped_column(ForeignKey("versions.id"), index=True)


class Alias(VersionPointer):
    __tablename__ = "aliases"
    noun = "alias"


class InstrumentAssignment(VersionPointer):
    """The version that replaces the champion for scans from the instrument `name`."""

    __tablename__ = "instruments"
    noun = "instrument"


class Policy(Base):
    """A model's release policy. It survives the model, so deleting the model cannot bypass it."""

    __tablename__ = "policies"

    model: Mapped[str] = mapped_column(primary_key=True)
    requirements: Mapped[JsonObject]


class Approval(Base):
    __tablename__ = "approvals"

    version_id: Mapped[str] = mapped_column(
        ForeignKey("versions.id", ondelete="CASCADE"), primary_key=True
    )
    client: Mapped[str] = mapped_column(primary_key=True)
