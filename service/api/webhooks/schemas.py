"""Request and response schemas of webhooks and their deliveries."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field, field_validator

from models_store.jobs.webhooks import CONTROL_TOPIC, DeliveryAttempt
from service.api.core.pagination import Resource
from worker.jobs.handlers import JOB_HANDLERS

DeliveryStatus = Literal["pending", "delivered", "failed"]


class WebhookCreate(BaseModel, extra="forbid"):
    url: str = Field(max_length=2000)
    client: str | None = Field(None, max_length=255, description="Send only this client's events.")
    kinds: list[str] = Field([], max_length=20, description="Send only these kinds of event.")

    @field_validator("kinds")
    @classmethod
    def _check_kinds(cls, kinds: list[str]) -> list[str]:
        if not set(kinds) <= (valid_kinds := {*JOB_HANDLERS, CONTROL_TOPIC}):
            raise ValueError(f"each kind must be one of: {', '.join(sorted(valid_kinds))}")
        return kinds


class WebhookResource(Resource):
    id: str
    url: str
    client: str | None
    kinds: list[str]
    created_at: datetime
    disabled_at: datetime | None = Field(description="When the receiver responded with 410.")
    paused_until: datetime | None = Field(description="Deliveries are paused until this time.")


class WebhookWithSecret(WebhookResource):
    secret: str = Field(description="The key for verifying signatures. Returned only on creation.")


class DeliveryResource(Resource):
    id: str = Field(description="Sent in the webhook-id header.")
    job: str
    body: str
    status: DeliveryStatus
    attempts: list[DeliveryAttempt]
    due_at: datetime | None
    created_at: datetime
