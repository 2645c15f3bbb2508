"""The response schema of a job."""

from datetime import datetime
from typing import Any

from fastapi import Response
from pydantic import Field

from models_store.jobs.lifecycle import JobStatus
from service.api.core.pagination import Resource
from soilcal.model.description import Failure


# The OpenAPI document types `spec` and `result` by kind: see `openapi_document/stored_types.py`.
class JobResource(Resource):
    id: str
    kind: str
    client: str
    status: JobStatus
    progress: float = Field(description="The fraction of finished tasks, from 0 to 1.")
    stage: str
    compiling: bool = Field(description="Whether it is waiting for one-time kernel compilation.")
    units: int = Field(description="The number of tasks.")
    units_done: int
    spec: dict[str, Any] = Field(description="The parameters of the job.")
    result: dict[str, Any] | None
    error: Failure | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


def set_job_location(response: Response, job: JobResource) -> JobResource:
    """Set the `Location` header to the URL of `job`, and return `job`."""
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return job
