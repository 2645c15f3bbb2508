"""Endpoints that search stored results and return their spectra."""

from typing import Annotated, Literal

from fastapi import Depends, Path, Response

from service.api.core import openapi
from service.api.core.app_state import AppStateDep
from service.api.core.auth import PREDICT, CallerDep, create_router
from service.api.core.downloads import stream_download
from service.api.core.pagination import PaginatorDep
from service.api.results import service
from service.api.results.schemas import ResultFeaturePage, ResultPage, ResultQuery, SpectrumResource

router = create_router("/v1", "Batches")


@router.get(
    "/results",
    response_model=ResultPage,
    openapi_extra=PREDICT | openapi.describe_json_downloads(geojson=ResultFeaturePage),
)
def list_results(
    paginator: PaginatorDep,
    caller: CallerDep,
    filters: Annotated[ResultQuery, Depends()],
    format: Literal["json", "geojson"] = "json",
) -> ResultPage | Response:
    """List stored results, newest batch first. A `predict` key sees only its own client's.

    A client that always sends the last `next_cursor` as `cursor` gets every result exactly once.
    GeoJSON has `next_cursor` and `has_more` as members of the collection.
    """
    if format == "geojson":
        return stream_download(
            service.export_geojson(paginator, caller, filters), "results", format
        )
    return service.list_results(paginator, caller, filters)


@router.get("/batches/{batch_id}/spectra/{position}", openapi_extra=PREDICT)
def get_result_spectrum(
    batch_id: str,
    position: Annotated[int, Path(ge=0, lt=2**31)],
    state: AppStateDep,
    caller: CallerDep,
) -> SpectrumResource:
    """Get the spectrum that a result was predicted from: the mean of the sample's scans."""
    return service.get_spectrum(state.store, caller, batch_id, position)
