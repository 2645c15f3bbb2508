"""The endpoint that compares a version's stored results with later laboratory values."""

from typing import Annotated

from fastapi import Query

from service.api.core.app_state import AppStateDep
from service.api.core.auth import CALIBRATE, create_router
from service.api.core.params import ModelName, VersionRef
from service.api.monitoring import service
from service.api.monitoring.schemas import MonitoringQuery, MonitoringResource

router = create_router("/v1", "Laboratory values")


@router.get("/models/{name}/versions/{ref}/monitoring", openapi_extra=CALIBRATE)
def get_monitoring(
    name: ModelName, ref: VersionRef, query: Annotated[MonitoringQuery, Query()], state: AppStateDep
) -> MonitoringResource:
    """Evaluate the version's batches and runs with the same checks as a test."""
    return service.get_monitoring(state.store, name, ref, query)
