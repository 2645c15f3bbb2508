"""Health checks and Prometheus metrics."""

from typing import get_args

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, Gauge, generate_latest
from pydantic import BaseModel

from models_store.jobs.lifecycle import JobStatus
from models_store.jobs.task_queue import count_by_status, has_queued_tasks
from service.api.core.app_state import AppStateDep
from service.api.core.auth import PREDICT, create_router
from service.api.core.errors import INFERENCE_ERROR_RESPONSES, INFERENCE_PREFIX, HttpError

public_router = APIRouter(tags=["Operation"])
router = create_router("", "Operation")
inference_router = APIRouter(
    prefix=INFERENCE_PREFIX, tags=["Open Inference Protocol"], responses=INFERENCE_ERROR_RESPONSES
)

JOB_GAUGE = Gauge("soilcal_jobs", "Jobs in the database.", ["status"])
TASK_GAUGE = Gauge("soilcal_units", "Tasks in the current stages of unfinished jobs.", ["status"])
USABLE_BYTES_GAUGE = Gauge("soilcal_disk_room_bytes", "Free disk space minus the reserve.")


class InferenceHealth(BaseModel):
    live: bool


class InferenceReadiness(InferenceHealth):
    ready: bool


@public_router.get("/healthz")
async def check_health() -> dict[str, str]:
    """Check that the process responds."""
    return {"status": "ok"}


@public_router.get("/readyz")
def check_readiness(state: AppStateDep) -> dict[str, str]:
    """Check the database, the blob directory and free disk space. Serving does not need Redis."""
    has_queued_tasks(state.store)  # Raises if the database is unavailable.
    if not state.store.blobs.root.is_dir():
        raise HttpError(503, "blobs_unavailable", "The blob directory is missing. Mount it again.")
    if not state.store.get_disk_space().usable_bytes:
        detail = "The disk is full. Predictions continue, but no new data can be stored."
        raise HttpError(503, "disk_full", detail)
    return {"status": "ok"}


@inference_router.get("/health/live")
async def check_inference_health() -> InferenceHealth:
    """Check that the process responds, as `/healthz` does."""
    return InferenceHealth(live=True)


@inference_router.get("/health/ready")
def check_inference_readiness(state: AppStateDep) -> InferenceReadiness:
    """Run the checks of `/readyz`. The protocol names the field `live`; KServe reads `ready`."""
    check_readiness(state)
    return InferenceReadiness(live=True, ready=True)


@router.get("/metrics", response_class=PlainTextResponse, openapi_extra=PREDICT)
def get_metrics(state: AppStateDep) -> Response:
    job_counts, task_counts = count_by_status(state.store)
    for status in get_args(JobStatus):
        JOB_GAUGE.labels(status).set(job_counts.get(status, 0))
    for status in ("queued", "running"):
        TASK_GAUGE.labels(status).set(task_counts.get(status, 0))
    USABLE_BYTES_GAUGE.set(state.store.get_disk_space().usable_bytes)
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)
