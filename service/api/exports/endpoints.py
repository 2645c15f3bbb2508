"""Endpoints that export a batch's results."""

from itertools import accumulate, takewhile
from typing import Annotated
from urllib.parse import quote

from fastapi import Depends, Query
from fastapi.responses import HTMLResponse, StreamingResponse

from service.api.core.app_state import AppStateDep
from service.api.core.auth import PREDICT, CallerDep, create_router
from service.api.core.downloads import describe_downloads, stream_download
from service.api.core.geojson import ResultFeatures
from service.api.core.openapi import describe_json_downloads
from service.api.core.pagination import Page, PaginatorDep
from service.api.exports import service
from service.api.exports.schemas import BatchResults, ExportSelection, FormatOptions, LimsFormat
from soilcal.formats.writers.export_filter import HeldBackSample
from soilcal.report.templating import PAGE_HEADERS

router = create_router("/v1/batches", "Batches")

# Proxies reject a response whose headers exceed a few kilobytes.
MAX_HEADER_LENGTH = 2000


@router.get(
    "/{batch_id}/results",
    response_class=StreamingResponse,
    responses=describe_downloads("csv", "modus"),
    openapi_extra=PREDICT | describe_json_downloads(json=BatchResults, geojson=ResultFeatures),
)
def export_results(
    selection: Annotated[ExportSelection, Depends()],
    options: Annotated[FormatOptions, Depends()],
    state: AppStateDep,
    caller: CallerDep,
) -> StreamingResponse:
    """Download all results of a batch, in input order.

    MODUS and SENAITE have no status field, and so contain only unqualified `ok` values.
    `Soilcal-Samples-Left-Out` counts the samples that were held back, in whole or in part, and
    `Soilcal-Held-Back` lists the first ids.
    """
    export = service.export_results(state.store, caller, selection, options)
    headers = _build_held_back_headers(export.held_back_ids)
    return stream_download(export.blocks, export.file_stem, options.format, headers)


@router.get("/{batch_id}/held-back", openapi_extra=PREDICT)
def list_held_back_samples(
    selection: Annotated[ExportSelection, Depends()],
    paginator: PaginatorDep,
    caller: CallerDep,
    format: LimsFormat = "senaite",
) -> Page[HeldBackSample]:
    """List the samples that an export with the same parameters omits, in whole or in part."""
    return service.list_held_back_samples(paginator, caller, selection, format)


@router.get("/{batch_id}/report", response_class=HTMLResponse, openapi_extra=PREDICT)
def get_batch_report(
    batch_id: str,
    state: AppStateDep,
    caller: CallerDep,
    lab_name: Annotated[str | None, Query(max_length=255)] = None,
) -> HTMLResponse:
    """Render a printable report of values, held-back samples, check soils and addenda."""
    html, file_stem = service.render_report(state.store, caller, batch_id, lab_name)
    disposition = f'inline; filename="{file_stem}.html"'
    return HTMLResponse(html, headers=PAGE_HEADERS | {"Content-Disposition": disposition})


def _build_held_back_headers(sample_ids: list[str]) -> dict[str, str]:
    quoted_ids = [quote(sample_id, safe="") for sample_id in sample_ids[:MAX_HEADER_LENGTH]]
    end_offsets = accumulate(len(sample_id) + 1 for sample_id in quoted_ids)
    id_count = len(list(takewhile(lambda offset: offset <= MAX_HEADER_LENGTH, end_offsets)))
    id_header = {"Soilcal-Held-Back": ",".join(quoted_ids[:id_count])} if id_count else {}
    return {"Soilcal-Samples-Left-Out": str(len(sample_ids)), **id_header}
