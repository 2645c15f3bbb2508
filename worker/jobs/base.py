"""The base class of job handlers."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import ClassVar, NamedTuple

from pydantic import BaseModel
from sqlalchemy.orm import Session

from models_store.store import Store
from models_store.tables.base import JsonObject
from models_store.tables.jobs import Job

RELEASE = version("soilcal")

OutputReader = Callable[[str, int], bytes]


class TaskOutput(NamedTuple):
    """A task's output, and the name of the blob that stores it."""

    data: bytes
    blob: str


class JobHandler[Spec: BaseModel, Result: BaseModel](ABC):
    """The logic of one job, built at submission and once in each process that runs its tasks.

    An InputError rejects the submission, or fails the job at once. Other errors are retried.
    """

    kind: ClassVar[str]
    spec_type: type[Spec]
    """The model of the job's `spec`. It must accept the specs that earlier releases queued."""
    stages: dict[str, int]
    """The task count of each stage, at least 1. A stage starts when the previous one is done."""
    dataset_ids: Sequence[str] = ()
    """Datasets that cannot be deleted until the job has finished."""
    version_ids: Sequence[str] = ()
    """Versions that cannot be deleted until the job has finished."""
    layout: str = ""
    """A string that changes whenever the same spec would be divided into different tasks."""
    expected_bytes: int = 0
    """The size of the results, if large. It counts against the storage quota from submission."""

    def __init__(self, store: Store, spec: Spec | JsonObject) -> None:
        self.store = store
        self.spec = self.spec_type.model_validate(spec)
        self.configure_tasks()

    @property
    def spec_json(self) -> JsonObject:
        """The spec as it is stored in the job's row."""
        return self.spec.model_dump(mode="json")

    @property
    def layout_hash(self) -> str:
        """A fingerprint of the job's division into tasks. The job restarts if it changes.

        It includes the release, because stages read each other's outputs in a release-specific
        format. The tasks of a single-stage job are independent, so only `layout` applies.
        """
        if len(self.stages) == 1:
            return self.layout
        return hashlib.sha256(f"{RELEASE} {self.stages} {self.layout}".encode()).hexdigest()[:16]

    @abstractmethod
    def configure_tasks(self) -> None:
        """Set `stages` from `spec`, and any of the other attributes above that apply."""

    @abstractmethod
    def run_task(self, stage: str, task_index: int, read_output: OutputReader) -> bytes:
        """Run one task and return its output. A task may be repeated, so it writes no rows."""

    def record_task(  # noqa: B027
        self, session: Session, job: Job, stage: str, task_index: int, output: TaskOutput
    ) -> None:
        """Write a task's rows, exactly once, in the transaction that completes the task.

        The rows survive a job restart, so only single-stage jobs without a `layout` may write any.
        """

    @abstractmethod
    def finalize_job(self, session: Session, job: Job, output: TaskOutput) -> Result:
        """Write the job's rows, in the transaction of its last task, and return its result."""
