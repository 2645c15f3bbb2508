"""Client quota usage and disk space."""

from pydantic import BaseModel, Field

from models_store.jobs.quotas import Quota, list_quotas
from service.api.core.app_state import AppStateDep
from service.api.core.auth import PREDICT, CallerDep, create_router

router = create_router("/v1/usage", "Operation")


class DiskUsage(BaseModel):
    total_bytes: int
    free_bytes: int
    reserve_bytes: int = Field(description="No new data is stored below this free space.")


class Usage(BaseModel):
    clients: list[Quota] = Field(description="All clients for an admin, else the caller's.")
    disk: DiskUsage | None = Field(description="Null unless the caller is an admin.")
    max_open: dict[str, int] = Field(description="Limits per client and API process.")


@router.get("", openapi_extra=PREDICT)
def get_usage(state: AppStateDep, caller: CallerDep) -> Usage:
    store, is_admin = state.store, caller.has_role("admin")
    quotas = list_quotas(store, None if is_admin else caller.client)
    space = store.get_disk_space()
    disk = DiskUsage(
        total_bytes=space.total_bytes,
        free_bytes=space.free_bytes,
        reserve_bytes=space.reserve_bytes,
    )
    return Usage(clients=quotas, disk=disk if is_admin else None, max_open=state.admission.max_open)
