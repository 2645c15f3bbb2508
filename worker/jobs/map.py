"""The map job: it interpolates a survey's predictions into rasters, zones and means."""

from pydantic import BaseModel
from sqlalchemy.orm import Session

from models_store.db.queries import get_or_raise
from models_store.tables.jobs import Job
from models_store.tables.runs import Map
from soilcal.core import serialization
from soilcal.field.mapping.schemas import MapOptions
from worker.jobs.base import JobHandler, OutputReader, TaskOutput
from worker.jobs.prediction import PredictionJobSpec, load_calibration


class MapJobSpec(PredictionJobSpec):
    """A map of either a `batch` or a list of them, or of one `prediction` of a `run`."""

    map: str
    batch: str | list[str] | None = None
    run: str | None = None
    prediction: str | None = None


class MapJobResult(BaseModel):
    map: str


class MapHandler(JobHandler[MapJobSpec, MapJobResult]):
    kind = "map"
    spec_type = MapJobSpec

    def configure_tasks(self) -> None:
        self.stages = {"map": 1}

    def run_task(self, stage: str, task_index: int, read_output: OutputReader) -> bytes:
        # Imported lazily: they are slow to load, and the API imports this module.
        from soilcal.field.mapping.field_map import create_map
        from soilcal.field.mapping.survey import Survey

        with self.store.read() as session:
            row = get_or_raise(session, Map, self.spec.map)
        survey, options = self.store.blobs.load_record(row.blob, Survey), self.spec.options
        calibration = load_calibration(self.store, options)
        field_map = create_map(survey, MapOptions(**row.options), calibration, options)
        return serialization.dumps(field_map)

    def finalize_job(self, session: Session, job: Job, output: TaskOutput) -> MapJobResult:
        from soilcal.field.mapping.field_map import FieldMap

        row = get_or_raise(session, Map, self.spec.map)
        row.summary = serialization.loads(output.data, FieldMap).summary.model_dump(mode="json")
        row.blob = output.blob
        return MapJobResult(map=row.id)
