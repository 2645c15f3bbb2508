"""SQLAlchemy tables. Importing a module here adds its tables to the schema."""

from models_store.tables import (
    access,
    audit,
    batches,
    control,
    datasets,
    jobs,
    lab_values,
    mixins,
    quality,
    registry,
    reporting,
    runs,
    webhooks,
)
from models_store.tables.base import Base

__all__ = [
    "Base",
    "access",
    "audit",
    "batches",
    "control",
    "datasets",
    "jobs",
    "lab_values",
    "mixins",
    "quality",
    "registry",
    "reporting",
    "runs",
    "webhooks",
]
