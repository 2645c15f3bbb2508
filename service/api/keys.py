"""API key endpoints."""

from datetime import datetime

from pydantic import BaseModel, Field

from models_store.access import keys
from models_store.access.keys import Identity, Role
from service.api.core.app_state import AppStateDep
from service.api.core.auth import ADMIN, PREDICT, CallerDep, create_router
from service.api.core.pagination import Page, PaginatorDep, Resource
from service.api.core.params import AuditReason, AuditReasonQuery

router = create_router("/v1", "Keys")


class KeyCreate(BaseModel, extra="forbid"):
    client: str = Field(min_length=1, max_length=keys.MAX_NAME_LENGTH, examples=["field-app"])
    role: Role
    label: str | None = Field(
        None, max_length=keys.MAX_NAME_LENGTH, description="Distinguishes the keys of one client."
    )
    reason: AuditReason = None


class KeyResource(Resource):
    id: str
    client: str
    role: Role
    label: str | None
    ending: str | None = Field(description="The last characters of the secret.")
    created_at: datetime
    revoked_at: datetime | None


class KeyWithSecret(KeyResource):
    key: str = Field(description="The secret. It is not stored, and is never shown again.")


@router.get("/me", openapi_extra=PREDICT)
async def get_identity(caller: CallerDep) -> Identity:
    """Return the client and role of the request's key."""
    return caller


@router.post("/keys", status_code=201, openapi_extra=ADMIN)
def create_key(body: KeyCreate, state: AppStateDep, caller: CallerDep) -> KeyWithSecret:
    """Create a key. Resources belong to the client, so its keys can be rotated without loss."""
    key, secret = keys.create_key(
        state.store, body.client, body.role, body.label, caller, body.reason
    )
    return KeyWithSecret(key=secret, **KeyResource.model_validate(key).model_dump())


@router.get("/keys", openapi_extra=ADMIN)
def list_keys(paginator: PaginatorDep) -> Page[KeyResource]:
    """List keys, newest first."""
    return paginator.fetch_page(keys.select_keys(), KeyResource.model_validate)


@router.delete("/keys/{key_id}", status_code=204, openapi_extra=ADMIN)
def revoke_key(
    key_id: str, state: AppStateDep, caller: CallerDep, reason: AuditReasonQuery = None
) -> None:
    """Revoke a key. The last admin key cannot be revoked."""
    keys.revoke_key(state.store, key_id, caller, reason)
    state.identity_cache.clear()
