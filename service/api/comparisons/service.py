"""Stored comparisons, and calibration with the recipe of a leaderboard row."""

from functools import partial

from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select

from models_store.access import audit
from models_store.access.keys import Identity
from models_store.db.queries import delete_unreferenced, get_or_raise
from models_store.errors import NotFoundError
from models_store.store import Store
from models_store.tables.datasets import Comparison
from service.api.comparisons.schemas import (
    ComparisonResource,
    ComparisonSummary,
    RegisterRowRequest,
)
from service.api.core.idempotency import Idempotency
from service.api.core.pagination import Page, Paginator
from service.api.jobs.schemas import JobResource
from service.api.jobs.service import submit_job
from soilcal.plans.comparison import build_row_spec
from worker.jobs.calibration import CalibrationHandler, CalibrationJobSpec
from worker.jobs.comparison import ComparisonJobSpec


def list_comparisons(paginator: Paginator) -> Page[ComparisonSummary]:
    query = select(Comparison).order_by(Comparison.created_at.desc(), Comparison.id)
    return paginator.fetch_page(query, ComparisonSummary.model_validate)


def get_comparison(store: Store, comparison_id: str) -> ComparisonResource:
    with store.read() as session:
        comparison = get_or_raise(session, Comparison, comparison_id)
        return ComparisonResource.model_validate(comparison.leaderboard | vars(comparison))


async def register_row(
    idempotency: Idempotency, comparison_id: str, row_number: int, request: RegisterRowRequest
) -> JobResource:
    """Submit a calibration job with the recipe of a leaderboard row."""

    def build_spec() -> CalibrationJobSpec:
        comparison = get_comparison(idempotency.state.store, comparison_id)
        row = next((row for row in comparison.rows if row.row == row_number), None)
        if row is None:
            raise NotFoundError("row_not_found", f"The leaderboard has no row {row_number}.")
        spec = build_row_spec(ComparisonJobSpec.model_validate(comparison.spec), row)
        return CalibrationJobSpec(
            **spec.model_dump(mode="json"), dataset=comparison.dataset, model=request.model
        )

    return await submit_job(
        idempotency, CalibrationHandler, request, partial(run_in_threadpool, build_spec)
    )


def delete_comparison(
    store: Store, caller: Identity, comparison_id: str, reason: str | None
) -> None:
    with store.write() as session:
        delete_unreferenced(session, get_or_raise(session, Comparison, comparison_id))
        audit.record_entry(session, caller, "comparison_deleted", comparison_id, reason=reason)
