"""The test job: one task that evaluates a version on an independent dataset."""

from pydantic import BaseModel
from pydantic_core import from_json
from sqlalchemy.orm import Session

from models_store.access import audit
from models_store.db.queries import get_or_raise, insert_row
from models_store.quality.check_soils import get_check_soil_ids
from models_store.registry.datasets import load_dataset
from models_store.registry.version_tests import load_calibration_datasets, load_imported_ancestor
from models_store.tables.datasets import DatasetRow
from models_store.tables.jobs import Job
from models_store.tables.quality import TestRow
from models_store.tables.registry import Version
from soilcal.model.calibration import Calibration
from soilcal.quality.version_test import run_version_test
from worker.jobs.base import JobHandler, OutputReader, TaskOutput


class VersionTestJobSpec(BaseModel):
    dataset: str
    reason: str | None
    model: str
    version: int
    version_id: str


class VersionTestJobResult(BaseModel):
    test: str


class VersionTestHandler(JobHandler[VersionTestJobSpec, VersionTestJobResult]):
    kind = "test"
    spec_type = VersionTestJobSpec

    def configure_tasks(self) -> None:
        self.stages = {"test": 1}
        self.dataset_ids, self.version_ids = [self.spec.dataset], [self.spec.version_id]

    def run_task(self, stage: str, task_index: int, read_output: OutputReader) -> bytes:
        with self.store.read() as session:
            version = get_or_raise(session, Version, self.spec.version_id)
            client = get_or_raise(session, DatasetRow, self.spec.dataset).client
            check_soil_ids = get_check_soil_ids(session, client)
        test = run_version_test(
            self.store.blobs.load_record(version.blob, Calibration),
            load_dataset(self.store, self.spec.dataset),
            load_calibration_datasets(self.store, version),
            check_soil_ids,
            load_imported_ancestor(self.store, version.id),
        )
        return test.model_dump_json().encode()

    def finalize_job(self, session: Session, job: Job, output: TaskOutput) -> VersionTestJobResult:
        spec, outcome = self.spec, from_json(output.data)
        test = TestRow(version_id=spec.version_id, job=job.id, client=job.client, outcome=outcome)
        test.dataset = spec.dataset
        test.dataset_name = get_or_raise(session, DatasetRow, spec.dataset).name
        summary = {"test": insert_row(session, test).id, "dataset": spec.dataset}
        summary |= {"passed": outcome["passed"], "result": outcome["result"]}
        audit_fields = spec.model_dump(include={"model", "version", "reason"})
        audit.record_entry(
            session, job, "version_tested", spec.model, after=summary, **audit_fields
        )
        return VersionTestJobResult(test=test.id)
