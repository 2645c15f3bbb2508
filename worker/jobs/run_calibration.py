"""The run calibration job: it fits a version to a run's cores, then predicts the run spatially."""

from functools import partial

from pydantic import BaseModel, field_serializer
from pydantic_core import to_json
from sqlalchemy.orm import Session

from models_store.db.queries import get_or_raise, insert_row
from models_store.fields import runs
from models_store.registry.datasets import load_dataset
from models_store.registry.model_registry import resolve_version
from models_store.results.predictions import add_result_counts
from models_store.tables.base import JsonObject
from models_store.tables.jobs import Job
from models_store.tables.runs import PredictedChunk, Run, RunPrediction
from soilcal.core import serialization
from soilcal.formats.run import Readings
from soilcal.model.calibration import Calibration
from soilcal.model.description import ListedSample
from worker.jobs.adaptation import AdaptationHandler, AdaptationJobSpec
from worker.jobs.base import JobHandler, OutputReader, TaskOutput
from worker.jobs.calibration import CalibrationHandler, CalibrationJobResult, CalibrationJobSpec
from worker.jobs.prediction import PredictionJobSpec


class RunCalibrationJobSpec(PredictionJobSpec):
    run: str
    dataset: str
    """The dataset of the cores, with their spectra."""
    radius: float
    chunks: int
    values: int
    """The number of readings times the number of predicted properties."""
    left_out: list[ListedSample] = []
    fit: CalibrationJobSpec | AdaptationJobSpec

    @field_serializer("fit")
    def _serialize_fit(self, fit: BaseModel) -> JsonObject:
        return fit.model_dump(mode="json", exclude_unset=True)


class RunCalibrationJobResult(CalibrationJobResult):
    run: str
    prediction: str
    dataset: str


class FinalTaskOutput(BaseModel):
    """The blobs that the tasks wrote, and the columns of the `RunPrediction` row."""

    calibration: str
    chunks: list[str]
    statuses: JsonObject
    reasons: JsonObject
    cores: JsonObject


class RunCalibrationHandler(JobHandler[RunCalibrationJobSpec, RunCalibrationJobResult]):
    """A handler whose first stages are those of a calibration job or an adaptation job."""

    kind = "run_calibration"
    spec_type = RunCalibrationJobSpec

    def configure_tasks(self) -> None:
        spec = self.spec
        self.fit_handler = handler = (
            AdaptationHandler(self.store, spec.fit)
            if isinstance(spec.fit, AdaptationJobSpec)
            else CalibrationHandler(self.store, spec.fit)
        )
        self.stages = handler.stages | {"locate": 1, "readings": spec.chunks, "finish": 1}
        self.dataset_ids, self.version_ids = handler.dataset_ids, handler.version_ids
        self.layout, self.expected_bytes = handler.layout, runs.RESULT_BYTES * spec.values

    def run_task(self, stage: str, task_index: int, read_output: OutputReader) -> bytes:
        # Imported lazily: it is slow to load, and the API imports this module.
        from soilcal.field.sampling.spatial_model import SpatialModel

        if stage in self.fit_handler.stages:
            return self.fit_handler.run_task(stage, task_index, read_output)
        blobs, spec = self.store.blobs, self.spec
        with self.store.read() as session:
            columns = get_or_raise(session, Run, spec.run).overview["columns"]
            chunk_blobs = runs.list_reading_blobs(session, spec.run)
        if stage == "locate":
            fit_output = read_output(list(self.fit_handler.stages)[-1], 0)
            calibration = serialization.loads(fit_output, Calibration)
            cores = load_dataset(self.store, spec.dataset)
            load_readings = partial(runs.load_readings, blobs, chunk_blobs)
            model = SpatialModel.fit(calibration, cores, load_readings, columns, spec.radius)
            return serialization.dumps(model)
        model = serialization.loads(read_output("locate", 0), SpatialModel)
        if stage == "readings":
            readings = blobs.load_record(chunk_blobs[task_index], Readings)
            return to_json(model.predict(readings, spec.options))
        counts, result_blobs = RunPrediction(statuses={}, reasons={}), []
        for index in range(len(chunk_blobs)):
            add_result_counts(counts, data := read_output("readings", index))
            result_blobs.append(blobs.put_bytes(data))
        findings = {name: target.findings.model_dump() for name, target in model.targets.items()}
        for target_findings in findings.values():
            target_findings["left_out"] += [core.model_dump() for core in spec.left_out]
        output = FinalTaskOutput(
            calibration=blobs.put_record(model.calibration),
            chunks=result_blobs,
            statuses=counts.statuses,
            reasons=counts.reasons,
            cores=findings,
        )
        return to_json(output)

    def finalize_job(
        self, session: Session, job: Job, output: TaskOutput
    ) -> RunCalibrationJobResult:
        final = FinalTaskOutput.model_validate_json(output.data)
        run = get_or_raise(session, Run, self.spec.run)
        calibration = TaskOutput(self.store.blobs.read_bytes(final.calibration), final.calibration)
        fit_result = self.fit_handler.finalize_job(session, job, calibration)
        prediction = RunPrediction(
            **final.model_dump(include={"statuses", "reasons", "cores"}),
            run=run.id,
            version_id=resolve_version(session, fit_result.model, str(fit_result.version)).id,
            coverage=self.spec.options.coverage,
            job=job.id,
            client=job.client,
            key_id=job.key_id,
        )
        insert_row(session, prediction)
        for number, blob in enumerate(final.chunks):
            session.add(PredictedChunk(prediction=prediction.id, number=number, blob=blob))
        return RunCalibrationJobResult(
            **dict(fit_result),
            run=run.id,
            prediction=prediction.id,
            dataset=self.spec.dataset,
        )
