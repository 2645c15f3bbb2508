"""The batch job: each task predicts one chunk of samples, and stores a result per sample."""

from pydantic import BaseModel
from pydantic_core import from_json, to_json
from sqlalchemy.orm import Session

from models_store.quality.batch_control import chart_batch
from models_store.results.batches import insert_results
from models_store.results.predictions import add_result_counts
from models_store.tables.batches import Batch, BatchChunk
from models_store.tables.jobs import Job
from soilcal.prediction.batch import SampleChunk
from soilcal.prediction.predict import PredictionOptions
from worker.jobs.base import JobHandler, OutputReader, TaskOutput
from worker.jobs.prediction import PredictionJobSpec, disable_garbage_collection, load_calibration

# Measured storage per sample and per prediction. Each is stored twice: as a row and as task output.
SAMPLE_BYTES, PREDICTION_BYTES = 400, 900


class BatchJobSpec(PredictionJobSpec):
    """A batch to predict. `options` is for the first sample's instrument, `others` for the rest."""

    batch: str
    chunks: int
    others: list[PredictionOptions] = []
    samples: int = 0
    properties: int = 0


class BatchJobResult(BaseModel):
    batch: str


class BatchHandler(JobHandler[BatchJobSpec, BatchJobResult]):
    """A task's output is JSON lines: the sample columns, the statuses, then one line per result."""

    kind = "batch"
    spec_type = BatchJobSpec

    def configure_tasks(self) -> None:
        spec = self.spec
        self.stages = {"predict": spec.chunks}
        self.expected_bytes = spec.samples * (SAMPLE_BYTES + PREDICTION_BYTES * spec.properties)

    @disable_garbage_collection()
    def run_task(self, stage: str, task_index: int, read_output: OutputReader) -> bytes:
        with self.store.read() as session:
            blob = session.get_one(BatchChunk, (self.spec.batch, task_index)).blob
        chunk = self.store.blobs.open_mapped(blob, SampleChunk)
        options_by_instrument = {options.instrument: options for options in self.spec.others}
        options = options_by_instrument.get(chunk.instrument, self.spec.options)
        results = chunk.predict(load_calibration(self.store, options), options)
        details = [to_json(sample_details).decode() for sample_details in chunk.details.root]
        columns = chunk.positions, chunk.ids, chunk.scans, details
        statuses = [{"status": row["status"], "reasons": row["reasons"]} for row in results]
        return b"\n".join(map(to_json, [columns, statuses, *results]))

    def record_task(
        self, session: Session, job: Job, stage: str, task_index: int, output: TaskOutput
    ) -> None:
        columns, statuses, *results = output.data.decode().split("\n")
        batch = session.get_one(Batch, self.spec.batch)
        add_result_counts(batch, statuses.encode())
        chunk = session.get_one(BatchChunk, (batch.id, task_index))
        insert_results(session, chunk, zip(*from_json(columns), results, strict=True))

    def finalize_job(self, session: Session, job: Job, output: TaskOutput) -> BatchJobResult:
        chart_batch(session, self.store.blobs, job, self.spec.batch)
        return BatchJobResult(batch=self.spec.batch)
