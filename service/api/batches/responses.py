"""The response to a batch's submission. Not in `schemas`, since a job's schema imports FastAPI."""

from pydantic import Field

from service.api.batches.schemas import SkippedSample
from service.api.jobs.schemas import JobResource


class BatchSubmission(JobResource):
    """The job that stores the new samples. If there are none, the job of one of `duplicates`."""

    duplicates: list[SkippedSample] = Field(description="Samples that were sent before.")
    conflicts: list[SkippedSample] = Field(
        description="Samples whose key is in use for other content. Send them with new keys."
    )
