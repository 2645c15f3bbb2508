"""Registration and deletion of webhooks, and access to their deliveries."""

import secrets
from base64 import b64encode

from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select
from sqlalchemy.orm import Session

from models_store.access import audit
from models_store.access.keys import Identity
from models_store.db.queries import get_or_raise, insert_row, make_not_found_error
from models_store.errors import ConflictError
from models_store.store import Store
from models_store.tables.base import get_utc_now
from models_store.tables.webhooks import Delivery, Webhook
from service.api.core.idempotency import Idempotency
from service.api.core.pagination import Page, Paginator
from service.api.webhooks.schemas import (
    DeliveryResource,
    DeliveryStatus,
    WebhookCreate,
    WebhookResource,
    WebhookWithSecret,
)
from worker.webhooks.addresses import parse_url, resolve_allowed_addresses

SECRET_BYTES = 32


async def register_webhook(idempotency: Idempotency, request: WebhookCreate) -> WebhookWithSecret:
    store = idempotency.state.store

    async def build_webhook() -> Webhook:
        allowed_networks = store.settings.webhook_networks
        await run_in_threadpool(resolve_allowed_addresses, parse_url(request.url), allowed_networks)
        key = b64encode(secrets.token_bytes(SECRET_BYTES)).decode()
        return Webhook(**request.model_dump(), secret=f"whsec_{key}")

    def insert_webhook(session: Session, webhook: Webhook) -> str:
        insert_row(session, webhook)
        # Log only the host: the rest of a URL may be a secret.
        fields = {"host": parse_url(webhook.url).host}
        audit.record_entry(session, idempotency.caller, "webhook_created", webhook.id, after=fields)
        return webhook.id

    webhook_id = await idempotency.create_once(request, build_webhook, insert_webhook)
    return WebhookWithSecret.model_validate(await run_in_threadpool(get_webhook, store, webhook_id))


def list_webhooks(paginator: Paginator) -> Page[WebhookResource]:
    query = select(Webhook).order_by(Webhook.created_at.desc(), Webhook.id)
    return paginator.fetch_page(query, WebhookResource.model_validate)


def get_webhook(store: Store, webhook_id: str) -> Webhook:
    with store.read() as session:
        return get_or_raise(session, Webhook, webhook_id)


def delete_webhook(store: Store, caller: Identity, webhook_id: str, reason: str | None) -> None:
    with store.write() as session:
        session.delete(get_or_raise(session, Webhook, webhook_id))
        audit.record_entry(session, caller, "webhook_deleted", webhook_id, reason=reason)


def list_deliveries(
    paginator: Paginator, webhook_id: str, status: DeliveryStatus | None
) -> Page[DeliveryResource]:
    webhook = get_webhook(paginator.state.store, webhook_id)
    query = select(Delivery).where(Delivery.webhook == webhook.id)
    if status:
        query = query.where(Delivery.status == status)
    query = query.order_by(Delivery.created_at.desc(), Delivery.id)
    return paginator.fetch_page(query, DeliveryResource.model_validate)


def retry_delivery(store: Store, webhook_id: str, delivery_id: str) -> DeliveryResource:
    with store.write() as session:
        delivery = get_or_raise(session, Delivery, delivery_id, lock=True)
        if delivery.webhook != webhook_id:
            raise make_not_found_error(Delivery, delivery_id)
        if (webhook := get_or_raise(session, Webhook, webhook_id)).disabled_at:
            detail = f"Webhook {webhook_id!r} was disabled by a 410 response. Register it again."
            raise ConflictError("webhook_disabled", detail)
        delivery.status, delivery.due_at, webhook.paused_until = "pending", get_utc_now(), None
        return DeliveryResource.model_validate(delivery)
