"""Endpoints that manage webhooks and their deliveries."""

from fastapi import Response

from service.api.core.app_state import AppStateDep
from service.api.core.auth import ADMIN, CallerDep, create_router
from service.api.core.idempotency import IdempotencyDep
from service.api.core.pagination import Page, PaginatorDep
from service.api.core.params import AuditReasonQuery
from service.api.webhooks import service
from service.api.webhooks.schemas import (
    DeliveryResource,
    DeliveryStatus,
    WebhookCreate,
    WebhookResource,
    WebhookWithSecret,
)

router = create_router("/v1/webhooks", "Webhooks")


@router.post("", status_code=201, openapi_extra=ADMIN)
async def register_webhook(
    body: WebhookCreate, response: Response, idempotency: IdempotencyDep
) -> WebhookWithSecret:
    """Register a webhook. Its address must be public, or listed in SOILCAL_WEBHOOK_NETWORKS."""
    webhook = await service.register_webhook(idempotency, body)
    response.headers["Location"] = f"{router.prefix}/{webhook.id}"
    return webhook


@router.get("", openapi_extra=ADMIN)
def list_webhooks(paginator: PaginatorDep) -> Page[WebhookResource]:
    return service.list_webhooks(paginator)


@router.get("/{webhook_id}", openapi_extra=ADMIN)
def get_webhook(webhook_id: str, state: AppStateDep) -> WebhookResource:
    return WebhookResource.model_validate(service.get_webhook(state.store, webhook_id))


@router.delete("/{webhook_id}", status_code=204, openapi_extra=ADMIN)
def delete_webhook(
    webhook_id: str, state: AppStateDep, caller: CallerDep, reason: AuditReasonQuery = None
) -> None:
    """Delete a webhook with its delivery log and pending deliveries."""
    service.delete_webhook(state.store, caller, webhook_id, reason)


@router.get("/{webhook_id}/deliveries", openapi_extra=ADMIN)
def list_deliveries(
    webhook_id: str, paginator: PaginatorDep, status: DeliveryStatus | None = None
) -> Page[DeliveryResource]:
    """List a webhook's deliveries with their attempts, newest first."""
    return service.list_deliveries(paginator, webhook_id, status)


@router.post("/{webhook_id}/deliveries/{delivery_id}/retry", openapi_extra=ADMIN)
def retry_delivery(webhook_id: str, delivery_id: str, state: AppStateDep) -> DeliveryResource:
    """Resend a delivery immediately, with the same id."""
    return service.retry_delivery(state.store, webhook_id, delivery_id)
