"""Endpoints that propose sampling sites, and build datasets and calibrations from cores."""

from typing import Annotated, Literal

from fastapi import Depends, Query, Request, Response
from fastapi.responses import StreamingResponse

from service.api.core import openapi
from service.api.core.app_state import AppStateDep
from service.api.core.auth import CALIBRATE, PREDICT, CallerDep, create_router
from service.api.core.downloads import describe_downloads, stream_download
from service.api.core.geojson import SiteFeatures
from service.api.core.idempotency import IdempotencyDep
from service.api.core.uploads import parse_json_or_form
from service.api.datasets.schemas import DatasetResource, set_dataset_location
from service.api.jobs.schemas import JobResource, set_job_location
from service.api.sites import service
from service.api.sites.schemas import (
    RunCalibrationForm,
    RunCalibrationRequest,
    SitesForm,
    SitesRequest,
)
from service.api.sites.tasks import RunContext
from soilcal.field.export.site_files import write_sites

router = create_router("/v1/veris/runs", "Veris")


def _load_run(run_id: str, state: AppStateDep, caller: CallerDep) -> RunContext:
    return service.load_run_context(state.store, caller, run_id)


RunDep = Annotated[RunContext, Depends(_load_run)]


@router.get(
    "/{run_id}/sites",
    response_class=StreamingResponse,
    responses=describe_downloads("csv", "gpx"),
    openapi_extra=PREDICT | openapi.describe_json_downloads(geojson=SiteFeatures),
)
async def propose_sites(
    run: RunDep,
    state: AppStateDep,
    count: Annotated[int, Query(ge=1, le=500)] = 15,
    output_format: Annotated[Literal["geojson", "csv", "gpx"], Query(alias="format")] = "geojson",
    seed: Annotated[int, Query(ge=0, lt=2**31)] = 0,
    layer: Annotated[
        str, Query(max_length=255, description="For a run with several layers, such as 0-30 or A.")
    ] = "",
) -> StreamingResponse:
    """Propose sites for cores: one random reading from each cluster of the run's spectra.

    Proposals are stored: the same request returns the same sites, with the same names.
    """
    sites = await service.propose_sites(state, run, count, seed, layer)
    return stream_download(write_sites(sites, output_format), f"sites-{run.id}", output_format)


@router.post(
    "/{run_id}/datasets",
    status_code=201,
    openapi_extra=CALIBRATE | openapi.describe_body(json=SitesRequest, form=SitesForm),
)
async def create_site_dataset(
    run: RunDep, request: Request, response: Response, idempotency: IdempotencyDep
) -> DatasetResource:
    """Pair each site's laboratory values with the mean spectrum of the readings around it."""
    async with parse_json_or_form(request, SitesRequest, SitesForm) as body:
        return set_dataset_location(response, await service.create_dataset(idempotency, run, body))


@router.post(
    "/{run_id}/calibrations",
    status_code=202,
    openapi_extra=CALIBRATE
    | openapi.describe_body(json=RunCalibrationRequest, form=RunCalibrationForm),
)
async def calibrate_run(
    run: RunDep, request: Request, response: Response, idempotency: IdempotencyDep
) -> JobResource:
    """Create a dataset and a version from the run's cores, and predict the run with them.

    That prediction also uses position and conductivity, weighted by their errors on held-out
    cores. The job's result is `{model, version, dataset, run, prediction}`.
    """
    async with parse_json_or_form(request, RunCalibrationRequest, RunCalibrationForm) as body:
        return set_job_location(response, await service.calibrate_run(idempotency, run, body))
