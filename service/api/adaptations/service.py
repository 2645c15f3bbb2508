"""Submission of adaptation jobs."""

from functools import partial

from fastapi.concurrency import run_in_threadpool

from models_store.registry.model_registry import CHAMPION, resolve_version
from models_store.store import Store
from service.api.adaptations.schemas import AdaptationRequest
from service.api.core.idempotency import Idempotency
from service.api.jobs.schemas import JobResource
from service.api.jobs.service import submit_job
from worker.jobs.adaptation import AdaptationHandler, AdaptationJobSpec, ParentRef


async def submit_adaptation(idempotency: Idempotency, request: AdaptationRequest) -> JobResource:
    build_spec = partial(run_in_threadpool, _build_spec, idempotency.state.store, request)
    return await submit_job(idempotency, AdaptationHandler, request, build_spec)


def _build_spec(store: Store, request: AdaptationRequest) -> AdaptationJobSpec:
    """Resolve the parent to a version number, so that moving an alias cannot affect the job."""
    name, ref = request.parent.model, str(request.parent.version or CHAMPION)
    with store.read() as session:
        number = resolve_version(session, name, ref).number
    return request.model_copy(update={"parent": ParentRef(model=name, version=number)})
