"""The adaptation job: it derives a new version from a parent version and a few samples."""

from typing import Annotated

from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from models_store.registry.datasets import load_dataset
from models_store.registry.model_registry import MODEL_PATTERN, REF_PATTERN, resolve_version
from models_store.registry.version_tests import load_tested_calibration
from models_store.tables.jobs import Job
from soilcal.adaptation.parent import Parent
from soilcal.adaptation.spec import AdaptationSpec
from soilcal.model.lineage import Ancestor
from soilcal.plans.adaptation import AdaptationPlan
from worker.jobs.base import JobHandler, OutputReader, TaskOutput
from worker.jobs.calibration import CalibrationJobResult, register_version

VersionNumber = Annotated[int, Field(ge=1, lt=10**9)]
AliasRef = Annotated[str, Field(pattern=REF_PATTERN)]


class ParentRef(BaseModel, extra="forbid"):
    model: str = Field(pattern=MODEL_PATTERN)
    version: VersionNumber | AliasRef | None = Field(None, description="Defaults to the champion.")


class AdaptationJobSpec(AdaptationSpec):
    """An adaptation's inputs. In a queued job, `parent.version` is always a number."""

    parent: ParentRef
    dataset: str = Field(max_length=64)
    """The dataset of scans in the new condition. Laboratory values are optional."""
    pairs: str | None = Field(None, max_length=64)
    """A dataset with some of the same ids, scanned in the parent's condition, such as its own."""
    model: str = Field(pattern=MODEL_PATTERN, description="The model's name. It is created if new.")


class AdaptationHandler(JobHandler[AdaptationJobSpec, CalibrationJobResult]):
    kind = "adaptation"
    spec_type = AdaptationJobSpec

    def configure_tasks(self) -> None:
        store, spec = self.store, self.spec
        with store.read() as session:
            version = resolve_version(session, spec.parent.model, str(spec.parent.version))
        optional_ids = version.dataset, spec.pairs
        parent_dataset, pairs = (
            None if dataset_id is None else load_dataset(store, dataset_id)
            for dataset_id in optional_ids
        )
        ancestor = Ancestor(model=version.model, version=version.number, dataset=version.dataset)
        parent = Parent(load_tested_calibration(store, version.id), ancestor, parent_dataset)
        self.plan = AdaptationPlan(parent, load_dataset(store, spec.dataset), pairs, spec)
        self.stages, self.version_ids = self.plan.stages, [version.id]
        self.dataset_ids = list(filter(None, (spec.dataset, *optional_ids)))

    def run_task(self, stage: str, task_index: int, read_output: OutputReader) -> bytes:
        return self.plan.run_task(stage, task_index, read_output)

    def finalize_job(self, session: Session, job: Job, output: TaskOutput) -> CalibrationJobResult:
        return register_version(session, job, output, self.spec.model, self.spec.dataset)
