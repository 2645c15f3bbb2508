"""The run job: each task predicts one chunk of a field run's readings, if a model is named."""

from pydantic import BaseModel
from pydantic_core import to_json
from sqlalchemy import select
from sqlalchemy.orm import Session

from models_store.fields.runs import RESULT_BYTES
from models_store.results.predictions import add_result_counts
from models_store.tables.jobs import Job
from models_store.tables.runs import PredictedChunk, RunChunk, RunPrediction
from soilcal.field.readings import predict_readings
from soilcal.formats.run import Readings
from worker.jobs.base import JobHandler, OutputReader, TaskOutput
from worker.jobs.prediction import PredictionJobSpec, disable_garbage_collection, load_calibration


class RunJobSpec(PredictionJobSpec):
    run: str
    chunks: int
    values: int = 0
    """The number of readings times the number of predicted properties."""


class RunJobResult(BaseModel):
    run: str
    prediction: str | None = None


class RunHandler(JobHandler[RunJobSpec, RunJobResult]):
    kind = "run"
    spec_type = RunJobSpec

    def configure_tasks(self) -> None:
        self.stages = {"predict": self.spec.chunks}
        self.expected_bytes = RESULT_BYTES * self.spec.values

    @disable_garbage_collection()
    def run_task(self, stage: str, task_index: int, read_output: OutputReader) -> bytes:
        if (options := self.spec.options).model is None:
            return b""
        with self.store.read() as session:
            blob = session.get_one(RunChunk, (self.spec.run, task_index)).blob
        readings = self.store.blobs.load_record(blob, Readings)
        return to_json(predict_readings(readings, load_calibration(self.store, options), options))

    def record_task(
        self, session: Session, job: Job, stage: str, task_index: int, output: TaskOutput
    ) -> None:
        if prediction := session.scalar(select(RunPrediction).where(RunPrediction.job == job.id)):
            add_result_counts(prediction, output.data)
            chunk = PredictedChunk(prediction=prediction.id, number=task_index, blob=output.blob)
            session.add(chunk)

    def finalize_job(self, session: Session, job: Job, output: TaskOutput) -> RunJobResult:
        prediction_id = session.scalar(select(RunPrediction.id).where(RunPrediction.job == job.id))
        return RunJobResult(run=self.spec.run, prediction=prediction_id)
