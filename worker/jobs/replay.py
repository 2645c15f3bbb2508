"""The replay job: two versions predict stored spectra again. Stored results do not change."""

import io
import zlib
from functools import cached_property

import polars as pl
from pydantic import BaseModel
from pydantic_core import from_json, to_json
from sqlalchemy.orm import Session

from models_store.db.queries import get_or_raise, insert_row
from models_store.lab_values.queries import get_chunk_columns
from models_store.quality.check_soils import get_check_soil_ids
from models_store.registry.version_tests import load_calibration_datasets, load_tested_calibration
from models_store.results.filters import ResultFilter
from models_store.tables.batches import Batch, BatchChunk
from models_store.tables.jobs import Job
from models_store.tables.quality import Replay
from models_store.tables.registry import Version
from soilcal.core.dataset import Dataset
from soilcal.core.errors import InputError
from soilcal.prediction.batch import SampleChunk
from soilcal.quality.replay import (
    ReplayedVersion,
    compare_versions,
    find_matching_target,
    replay_samples,
)
from worker.jobs.base import JobHandler, OutputReader, TaskOutput


class ReplayJobSpec(ResultFilter):
    model: str
    version: int
    against: int
    version_ids: tuple[str, str]
    """The ids of `version` and of `against`."""
    units: int
    """The number of prediction tasks."""


class ReplayJobResult(BaseModel):
    replay: str


class ReplayHandler(JobHandler[ReplayJobSpec, ReplayJobResult]):
    """Each task outputs a Parquet table. The last joins them, with the outcome as metadata."""

    kind = "replay"
    spec_type = ReplayJobSpec

    def configure_tasks(self) -> None:
        self.stages = {"predict": self.spec.units, "compare": 1}
        self.version_ids = self.spec.version_ids

    @cached_property
    def versions(self) -> list[ReplayedVersion]:
        """The challenger, and the version that it is compared against."""
        with self.store.read() as session:
            rows = [get_or_raise(session, Version, version_id) for version_id in self.version_ids]
        return [
            ReplayedVersion(
                load_tested_calibration(self.store, row.id),
                load_calibration_datasets(self.store, row),
            )
            for row in rows
        ]

    def run_task(self, stage: str, task_index: int, read_output: OutputReader) -> bytes:
        if stage == "predict":
            frames = [self._replay_chunk(row) for row in self._list_task_chunks(task_index)]
            return _write_parquet(pl.concat(frames), {}) if frames else b""
        outputs = (read_output("predict", index) for index in range(self.spec.units))
        if not (frames := [pl.read_parquet(output) for output in outputs if output]):
            detail = "The batches to replay were deleted after the job was submitted."
            raise InputError("nothing_to_replay", detail)
        table = pl.concat(frames).sort("batch", "position", maintain_order=True)
        challenger_targets, against_targets = (version.targets for version in self.versions)
        targets = compare_versions(table, challenger_targets, against_targets)
        missing = [
            name
            for name, target in against_targets.items()
            if not find_matching_target(name, target, challenger_targets)
        ]
        outcome = {"samples": len(table) // len(targets), "targets": targets, "lacking": missing}
        return _write_parquet(table, {"outcome": to_json(outcome).decode()})

    def _list_task_chunks(self, task_index: int) -> list[BatchChunk]:
        """Assign chunks to tasks by hash, so that deleting a batch reassigns no other chunk."""
        with self.store.read() as session:
            return [
                row
                for row in session.scalars(self.spec.select_chunks(self.spec.model))
                if (zlib.crc32(row.batch.encode()) + row.number) % self.spec.units == task_index
            ]

    def _replay_chunk(self, row: BatchChunk) -> pl.DataFrame:
        chunk = self.store.blobs.load_record(row.blob, SampleChunk)
        with self.store.read() as session:
            lab_values = get_chunk_columns(session, row.batch, row.number, len(chunk.ids))
            client = get_or_raise(session, Batch, row.batch).client
            check_soil_ids = get_check_soil_ids(session, client)
        challenger, against = self.versions
        samples = Dataset(ids=chunk.ids, spectra=chunk.spectra, numbers=lab_values)
        is_check_soil = [sample_id in check_soil_ids for sample_id in chunk.ids]
        return replay_samples(challenger, against, samples, chunk.replicates).with_columns(
            batch=pl.lit(row.batch),
            position=pl.Series(chunk.positions * len(challenger.targets)),
            instrument=pl.lit(row.instrument, pl.String),
            check_soil=pl.Series(is_check_soil * len(challenger.targets)),
        )

    def finalize_job(self, session: Session, job: Job, output: TaskOutput) -> ReplayJobResult:
        outcome = from_json(pl.read_parquet_metadata(io.BytesIO(output.data))["outcome"])
        row = Replay(version_id=self.version_ids[0], against=self.spec.against, outcome=outcome)
        row.job, row.client, row.blob = job.id, job.client, output.blob
        return ReplayJobResult(replay=insert_row(session, row).id)


def _write_parquet(table: pl.DataFrame, metadata: dict[str, str]) -> bytes:
    buffer = io.BytesIO()
    table.write_parquet(buffer, metadata=metadata)
    return buffer.getvalue()
