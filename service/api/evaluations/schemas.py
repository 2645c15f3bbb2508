"""Request and response schemas of the version test endpoints."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

from models_store.access.audit import MAX_REASON_LENGTH
from service.api.core.params import AuditReason
from soilcal.model.description import Voiding
from soilcal.quality.version_test import VersionTest


class VersionTestRequest(BaseModel, extra="forbid"):
    dataset: str = Field(max_length=64, description="Soils that the version was not fitted on.")
    reason: AuditReason = None


class VoidTestRequest(BaseModel, extra="forbid"):
    reason: Annotated[
        str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_REASON_LENGTH)
    ] = Field(description="Stored with the test and in the audit log.")


class VersionTestResource(VersionTest):
    id: str
    model: str
    version: int
    dataset: str
    dataset_name: str
    client: str
    created_at: datetime
    voided: Voiding | None = Field(description="Set if the test was voided and no longer counts.")
