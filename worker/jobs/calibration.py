"""The calibration job: it fits and validates a recipe on a dataset, and adds a version."""

from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from models_store.registry import model_registry
from models_store.registry.datasets import load_dataset
from models_store.tables.jobs import Job
from soilcal.core import serialization
from soilcal.model.calibration import Calibration
from soilcal.plans.calibration import CalibrationPlan
from soilcal.recipes.specs import CalibrationSpec
from worker.jobs.base import JobHandler, OutputReader, TaskOutput


class CalibrationJobSpec(CalibrationSpec):
    dataset: str = Field(max_length=64)
    model: str = Field(
        pattern=model_registry.MODEL_PATTERN, description="The model's name. It is created if new."
    )


class CalibrationJobResult(BaseModel):
    model: str
    version: int


class CalibrationHandler(JobHandler[CalibrationJobSpec, CalibrationJobResult]):
    kind = "calibration"
    spec_type = CalibrationJobSpec

    def configure_tasks(self) -> None:
        store, spec = self.store, self.spec
        test_datasets = {name: load_dataset(store, name) for name in spec.test_datasets}
        self.plan = CalibrationPlan(spec, load_dataset(store, spec.dataset), test_datasets)
        self.stages, self.layout = self.plan.stages, self.plan.fingerprint
        self.dataset_ids = [spec.dataset, *test_datasets]

    def run_task(self, stage: str, task_index: int, read_output: OutputReader) -> bytes:
        return self.plan.run_task(stage, task_index, read_output)

    def finalize_job(self, session: Session, job: Job, output: TaskOutput) -> CalibrationJobResult:
        return register_version(session, job, output, self.spec.model, self.spec.dataset)


def register_version(
    session: Session, job: Job, output: TaskOutput, model_name: str, dataset_id: str
) -> CalibrationJobResult:
    """Add the calibration in `output` as the model's next version."""
    description = serialization.loads(output.data, Calibration).description
    version = model_registry.add_version(
        session, model_name, output.blob, description, job, dataset=dataset_id
    )
    return CalibrationJobResult(model=version.model, version=version.number)
