"""Endpoints that submit adaptations, list their methods and propose samples to rescan."""

from functools import partial
from typing import Annotated

from fastapi import Query, Response

from service.api.adaptations import service
from service.api.adaptations.schemas import AdaptationRequest, PairsQuery, ProposedPairs
from service.api.adaptations.tasks import propose_version_pairs
from service.api.core.app_state import AppStateDep
from service.api.core.auth import CALIBRATE, create_router
from service.api.core.downloads import describe_downloads, stream_download
from service.api.core.idempotency import IdempotencyDep
from service.api.core.params import ModelName, VersionRef
from service.api.jobs.schemas import JobResource, set_job_location
from soilcal.adaptation.spec import AnyAdapter
from soilcal.formats.writers.result_table import encode_in_chunks
from soilcal.formats.writers.wide_csv import format_csv_line
from soilcal.recipes.catalogue import MethodEntry, build_method_entries

router = create_router("/v1", "Adapt")


@router.post("/adaptations", status_code=202, openapi_extra=CALIBRATE)
async def submit_adaptation(
    body: AdaptationRequest, response: Response, idempotency: IdempotencyDep
) -> JobResource:
    """Adapt a version to another instrument, moisture level or site.

    The job's result is `{model, version}`.
    """
    return set_job_location(response, await service.submit_adaptation(idempotency, body))


@router.get("/adaptations/methods", openapi_extra=CALIBRATE)
def list_adaptation_methods() -> list[MethodEntry]:
    """List the adaptation methods, with their parameters."""
    return build_method_entries(AnyAdapter)


@router.get(
    "/models/{name}/versions/{ref}/pairs",
    response_model=ProposedPairs,
    responses=describe_downloads("csv"),
    openapi_extra=CALIBRATE,
)
async def propose_pairs(
    name: ModelName, ref: VersionRef, query: Annotated[PairsQuery, Query()], state: AppStateDep
) -> ProposedPairs | Response:
    """Propose samples that span the version's dataset, to be rescanned in a new condition."""
    task = partial(propose_version_pairs, state.settings, name, ref, query)
    proposal = await state.process_pool.run(task)
    if query.format == "json":
        return proposal
    lines = (f"{format_csv_line([cell])}\n" for cell in ("sample_id", *proposal.ids))
    return stream_download(encode_in_chunks(lines), f"to-scan-again-{name}", "csv")
