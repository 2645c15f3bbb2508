"""The webhook delivery queue. Delivery is at least once, always with the same id."""

import math
import random
from collections.abc import Sequence
from datetime import datetime, timedelta

from pydantic import BaseModel, Field
from pydantic_core import to_json
from sqlalchemy import ColumnElement, and_, select, update
from sqlalchemy.orm import Session

from models_store.tables.base import JsonObject, get_utc_now
from models_store.tables.jobs import Job
from models_store.tables.webhooks import Delivery, Webhook

GONE_STATUS = 410
OVERLOAD_STATUSES = (429, 502, 504)
MAX_DEFAULT_PAUSE_SECONDS = 300
JITTER = 0.1
# The topic of control chart events. The other topics are the job kinds.
CONTROL_TOPIC = "control"


class DeliveryAttempt(BaseModel):
    at: datetime
    status_code: int | None = None
    error: str | None = Field(None, description="Why no response was received.")
    retry_after: float | None = Field(None, description="The response's Retry-After, in seconds.")


def enqueue_event(
    session: Session, job: Job, event_type: str, data: JsonObject, topic: str
) -> None:
    """Enqueue a delivery for each enabled webhook that matches `topic` and the job's client."""
    body = to_json(
        {"type": event_type, "timestamp": job.finished_at or get_utc_now(), "data": data}
    )
    enabled_webhooks = select(Webhook).where(Webhook.disabled_at.is_(None))
    # The lock prevents deletion of a webhook during the job's transaction.
    for webhook in session.scalars(
        enabled_webhooks.with_for_update(read=True, key_share=True)
    ).all():
        if webhook.client in (None, job.client) and topic in (webhook.kinds or [topic]):
            session.add(Delivery(webhook=webhook.id, job=job.id, body=body.decode()))


def list_due_webhook_ids(session: Session) -> Sequence[str]:
    due_webhooks = select(Delivery.webhook).where(_is_due())
    return session.scalars(due_webhooks.distinct()).all()


def claim_delivery(
    session: Session, webhook_id: str, lease_seconds: float
) -> tuple[Webhook, Delivery] | None:
    """Lease the oldest due delivery. The lease expires if its sender crashes."""
    due_deliveries = select(Delivery).where(Delivery.webhook == webhook_id, _is_due())
    oldest_due = due_deliveries.order_by(Delivery.due_at).limit(1).with_for_update(skip_locked=True)
    if not (delivery := session.scalar(oldest_due)):
        return None
    delivery.due_at = get_utc_now() + timedelta(seconds=lease_seconds)
    return session.get_one(Webhook, webhook_id), delivery


def record_attempt(
    session: Session, delivery_id: str, attempt: DeliveryAttempt, retry_delays: Sequence[float]
) -> None:
    """Append `attempt` to the delivery, then mark it delivered, failed or due for a retry."""
    if not (delivery := session.get(Delivery, delivery_id, with_for_update=True)):
        return
    attempt_index = len(delivery.attempts)
    delivery.attempts = [*delivery.attempts, attempt.model_dump(mode="json")]
    if 200 <= (attempt.status_code or 0) < 300:
        delivery.status, delivery.due_at = "delivered", None
    elif attempt.status_code == GONE_STATUS:
        _disable_webhook(session, delivery.webhook)
    else:
        delay = (
            retry_delays[attempt_index] * random.uniform(1, 1 + JITTER)
            if attempt_index < len(retry_delays)
            else None
        )
        is_overloaded = attempt.status_code in OVERLOAD_STATUSES
        default_pause = min(delay or math.inf, MAX_DEFAULT_PAUSE_SECONDS) if is_overloaded else 0
        if pause := attempt.retry_after or default_pause:
            # Pause the webhook's other deliveries too.
            webhook = session.get_one(Webhook, delivery.webhook)
            webhook.paused_until = get_utc_now() + timedelta(seconds=pause)
        if delivery.status == "pending" and delay:
            delivery.due_at = get_utc_now() + timedelta(seconds=max(delay, pause))
        elif delivery.status == "pending":
            delivery.status, delivery.due_at = "failed", None


def _is_due() -> ColumnElement[bool]:
    paused = select(Webhook.id).where(Webhook.paused_until > get_utc_now())
    return and_(Delivery.due_at <= get_utc_now(), Delivery.webhook.not_in(paused))


def _disable_webhook(session: Session, webhook_id: str) -> None:
    session.get_one(Webhook, webhook_id).disabled_at = get_utc_now()
    pending = update(Delivery).where(Delivery.webhook == webhook_id, Delivery.status == "pending")
    session.execute(pending.values(status="failed", due_at=None))
