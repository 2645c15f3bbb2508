"""Request and response schemas of the promotion and policy endpoints."""

from datetime import datetime

from pydantic import BaseModel, Field

from models_store.registry.policies import PolicyRequirements, PolicyViolation
from models_store.registry.version_changes import VersionChange
from service.api.core.params import AuditReason


class PromotionRequest(BaseModel, extra="forbid"):
    version: int = Field(ge=1, lt=10**9, examples=[2])
    reason: AuditReason = None


class AliasPromotionRequest(PromotionRequest):
    all_instruments: bool = Field(
        False,
        description="Confirms that a version made for another instrument is to be the champion.",
    )


class HistoryEntry(BaseModel):
    """A change of an alias or of an instrument assignment."""

    model: str
    alias: str | None = None
    instrument: str | None = None
    version: int | None = Field(description="Null if the alias or assignment was removed.")
    previous: int | None
    reason: str | None
    client: str
    key_id: str
    created_at: datetime


class PromotionResult(HistoryEntry):
    changes: list[VersionChange]


class PromotionPreview(BaseModel):
    previous: int | None = Field(description="The version that the promotion would replace.")
    changes: list[VersionChange]
    obstacles: list[PolicyViolation] = Field(description="The unmet requirements of the policy.")
    instrument_conflict: str | None = Field(
        description="If set, promote it for one instrument, or confirm with `all_instruments`."
    )


class PolicyUpdate(PolicyRequirements, extra="forbid"):
    reason: AuditReason = None


class ApprovalCreate(BaseModel, extra="forbid"):
    reason: AuditReason = None
