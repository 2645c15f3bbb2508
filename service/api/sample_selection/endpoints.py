"""Endpoints that select samples for laboratory analysis."""

from collections.abc import Iterable
from functools import partial
from typing import Annotated

from fastapi import Query, Response

from service.api.core.app_state import AppStateDep
from service.api.core.auth import CALIBRATE, create_router
from service.api.core.downloads import describe_downloads, stream_download
from service.api.core.params import ModelName, VersionRef
from service.api.sample_selection import tasks
from service.api.sample_selection.schemas import (
    DatasetSelection,
    DatasetSelectionQuery,
    ResultSelection,
    ResultSelectionQuery,
)
from soilcal.formats.writers.result_table import encode_in_chunks
from soilcal.formats.writers.wide_csv import format_csv_line

router = create_router("/v1", "Laboratory values")


@router.get(
    "/datasets/{dataset_id}/picks",
    response_model=DatasetSelection,
    responses=describe_downloads("csv"),
    openapi_extra=CALIBRATE,
)
async def select_dataset_samples(
    dataset_id: str, query: Annotated[DatasetSelectionQuery, Query()], state: AppStateDep
) -> DatasetSelection | Response:
    """Select the samples that best cover the dataset, given those already analysed."""
    task = partial(tasks.select_from_dataset, state.settings, dataset_id, query)
    selection = await state.process_pool.run(task)
    if query.format == "json":
        return selection
    return _stream_csv(dataset_id, ["sample_id"], ([sample_id] for sample_id in selection.ids))


@router.get(
    "/models/{name}/versions/{ref}/picks",
    response_model=ResultSelection,
    responses=describe_downloads("csv"),
    openapi_extra=CALIBRATE,
)
async def select_stored_samples(
    name: ModelName,
    ref: VersionRef,
    query: Annotated[ResultSelectionQuery, Query()],
    state: AppStateDep,
) -> ResultSelection | Response:
    """Select the stored samples whose analysis would improve the version most."""
    task = partial(tasks.select_from_results, state.settings, name, ref, query)
    selection = await state.process_pool.run(task)
    if query.format == "json":
        return selection
    details = list(dict.fromkeys(key for sample in selection.samples for key in sample.details))
    rows = (
        [sample.id, sample.batch, sample.client, f"{sample.time:%F}"]
        + [sample.details.get(key, "") for key in details]
        for sample in selection.samples
    )
    return _stream_csv(name, ["sample_id", "batch", "client", "scanned", *details], rows)


def _stream_csv(source_name: str, headers: list[str], rows: Iterable[list[str]]) -> Response:
    """Stream a CSV file that can be posted to `/v1/lab-values` once values are added to it."""
    lines = (f"{format_csv_line(row)}\n" for row in (headers, *rows))
    return stream_download(encode_in_chunks(lines), f"to-analyse-{source_name}", "csv")
