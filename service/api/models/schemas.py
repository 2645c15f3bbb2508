"""Request and response schemas of the model endpoints."""

from datetime import datetime

from pydantic import BaseModel, Field

from models_store.registry.policies import PolicyRequirements
from service.api.core.params import AuditReason

OFFLINE_DESCRIPTION = "Whether `predict` keys may download the released versions as ONNX."


class ModelResource(BaseModel):
    name: str
    versions: list[int]
    aliases: dict[str, int]
    instruments: dict[str, int] = Field(description="The version assigned to each instrument.")
    targets: dict[str, str | None] = Field(
        description="The unit of each target of the champion, or else of the latest version."
    )
    policy: PolicyRequirements
    offline: bool = Field(description=OFFLINE_DESCRIPTION)
    created_at: datetime


class OfflineSetting(BaseModel):
    enabled: bool = Field(description=OFFLINE_DESCRIPTION)


class OfflineUpdate(OfflineSetting, extra="forbid"):
    reason: AuditReason = None
