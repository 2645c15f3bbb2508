"""The read-only audit log endpoint."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import Query
from pydantic import Field

from models_store.access import audit
from service.api.core.auth import CALIBRATE, CallerDep, create_router
from service.api.core.pagination import Page, PaginatorDep, Resource

router = create_router("/v1/audit", "Audit")

TimestampQuery = Annotated[
    datetime | None,
    Query(
        ge=datetime(1970, 1, 1),
        lt=datetime(9000, 1, 1),
        description="A date or a timestamp. The default time zone is UTC.",
    ),
]


class AuditEntryResource(Resource):
    id: int
    action: str = Field(examples=["alias_moved"])
    subject: str = Field(description="The name or id of the changed resource.")
    model: str | None
    version: int | None
    before: dict[str, Any] | None
    after: dict[str, Any] | None
    reason: str | None
    client: str
    key_id: str
    created_at: datetime


@router.get("", openapi_extra=CALIBRATE)
def list_audit_entries(
    paginator: PaginatorDep,
    caller: CallerDep,
    model: str | None = None,
    version: Annotated[int | None, Query(ge=1, lt=10**9)] = None,
    action: Annotated[str | None, Query(description="`*` matches any text.")] = None,
    subject: str | None = None,
    client: str | None = None,
    since: TimestampQuery = None,
    until: TimestampQuery = None,
) -> Page[AuditEntryResource]:
    """List audit entries, newest first. Entries about keys require the admin role."""
    query = audit.select_entries(
        action,
        since,
        until,
        include_keys=caller.has_role("admin"),
        model=model,
        version=version,
        subject=subject,
        client=client,
    )
    return paginator.fetch_page(query, AuditEntryResource.model_validate)
