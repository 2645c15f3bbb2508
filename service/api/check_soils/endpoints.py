"""Endpoints for check soils, control charts and signals."""

from typing import Annotated

from fastapi import Path, Query

from models_store.quality.control_charts import CheckScan
from service.api.check_soils import service
from service.api.check_soils.schemas import (
    ChartResource,
    CheckSoilRequest,
    CheckSoilResource,
    RestartRequest,
)
from service.api.core.app_state import AppStateDep
from service.api.core.auth import ADMIN, CALIBRATE, PREDICT, CallerDep, create_router
from service.api.core.pagination import Page, PaginatorDep
from service.api.core.params import AuditReasonQuery

router = create_router("/v1", "Daily control")

SampleId = Annotated[str, Path(pattern=r"^\S(.*\S)?$", max_length=255, examples=["QC-1"])]
NameFilter = Annotated[str | None, Query(max_length=255)]


@router.get("/check-soils", openapi_extra=PREDICT)
def list_check_soils(paginator: PaginatorDep, caller: CallerDep) -> Page[CheckSoilResource]:
    """List check soils. A `predict` key sees only those of its client."""
    return service.list_check_soils(paginator, caller)


@router.put("/check-soils/{sample_id:path}", openapi_extra=CALIBRATE)
def set_check_soil(
    sample_id: SampleId, state: AppStateDep, caller: CallerDep, body: CheckSoilRequest | None = None
) -> CheckSoilResource:
    """Create or update a check soil: its clients' samples with this id, in any case, are charted.

    They are excluded from datasets and monitoring. Exports of finished batches do not change.
    """
    body = body or CheckSoilRequest(clients=None)
    return service.set_check_soil(state.store, caller, sample_id, body.clients, body.reason)


@router.delete("/check-soils/{sample_id:path}", status_code=204, openapi_extra=ADMIN)
def remove_check_soil(
    sample_id: SampleId, state: AppStateDep, caller: CallerDep, reason: AuditReasonQuery = None
) -> None:
    """Stop charting samples with this id. Recorded scans and signals are retained."""
    service.remove_check_soil(state.store, caller, sample_id, reason)


@router.get("/control/charts", openapi_extra=PREDICT)
def list_charts(
    paginator: PaginatorDep,
    caller: CallerDep,
    check_soil: NameFilter = None,
    instrument: NameFilter = None,
    closed: Annotated[
        bool, Query(description="List charts ended by a restart or removal.")
    ] = False,
) -> Page[ChartResource]:
    return service.list_charts(paginator, caller, check_soil, instrument, closed)


@router.get("/control/scans", openapi_extra=PREDICT)
def list_check_scans(
    paginator: PaginatorDep,
    caller: CallerDep,
    chart: NameFilter = None,
    check_soil: NameFilter = None,
    batch: NameFilter = None,
) -> Page[CheckScan]:
    """List the points of the control charts, newest first."""
    return service.list_check_scans(paginator, caller, check_soil, chart, batch)


@router.get("/control/signals", openapi_extra=PREDICT)
def list_signals(
    paginator: PaginatorDep,
    caller: CallerDep,
    check_soil: NameFilter = None,
    instrument: NameFilter = None,
    standing: Annotated[bool, Query(description="Only signals of the latest scans.")] = False,
) -> Page[CheckScan]:
    """List the scans that violated a run rule, newest first."""
    return service.list_signals(paginator, caller, check_soil, instrument, standing)


@router.post("/control/restarts", status_code=204, openapi_extra=CALIBRATE)
def restart_charts(body: RestartRequest, state: AppStateDep, caller: CallerDep) -> None:
    """Close an instrument's charts, such as after maintenance, so that new scans set new limits."""
    service.restart_charts(state.store, caller, body.check_soil, body.instrument, body.reason)
