"""The comparison job: it validates many recipes on the same splits, and stores a leaderboard."""

import json

from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from models_store.db.queries import insert_row
from models_store.registry.datasets import load_dataset
from models_store.tables.datasets import Comparison
from models_store.tables.jobs import Job
from soilcal.plans.comparison import ComparisonPlan
from soilcal.recipes.specs import ComparisonSpec
from worker.jobs.base import JobHandler, OutputReader, TaskOutput


class ComparisonJobSpec(ComparisonSpec):
    dataset: str = Field(max_length=64)
    model: str | None = Field(
        default=None, max_length=64, description="Only a label: a comparison adds no version."
    )


class ComparisonJobResult(BaseModel):
    comparison: str


class ComparisonHandler(JobHandler[ComparisonJobSpec, ComparisonJobResult]):
    kind = "comparison"
    spec_type = ComparisonJobSpec

    def configure_tasks(self) -> None:
        store, spec = self.store, self.spec
        test_datasets = {name: load_dataset(store, name) for name in spec.test_datasets}
        self.plan = ComparisonPlan(spec, load_dataset(store, spec.dataset), test_datasets)
        self.stages, self.layout = self.plan.stages, self.plan.fingerprint
        self.dataset_ids = [spec.dataset, *test_datasets]

    def run_task(self, stage: str, task_index: int, read_output: OutputReader) -> bytes:
        return self.plan.run_task(stage, task_index, read_output)

    def finalize_job(self, session: Session, job: Job, output: TaskOutput) -> ComparisonJobResult:
        row = Comparison(
            dataset=self.spec.dataset,
            job=job.id,
            spec=job.spec,
            leaderboard=json.loads(output.data),
        )
        return ComparisonJobResult(comparison=insert_row(session, row).id)
