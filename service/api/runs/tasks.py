"""Run tasks that execute in a subprocess while the request waits."""

import numpy as np

from models_store.blobs.blob_store import BlobStore
from models_store.fields.runs import RunPoints, SavedRun, save_run
from soilcal.core.results import Reason
from soilcal.field.mapping.legend import build_legend
from soilcal.field.mapping.schemas import LegendClass
from soilcal.field.readings import MAX_CONDUCTIVITY_DISTANCE_METRES, ConductivityLog
from soilcal.formats.instruments.veris import read_vsec
from soilcal.formats.limits import Limits
from soilcal.formats.run import read_run
from soilcal.formats.scans import ReadOptions
from soilcal.formats.unpack import Upload


def ingest_run(
    blobs: BlobStore,
    limits: Limits,
    file: Upload,
    vsec: Upload | None,
    options: ReadOptions,
    crs: str | None,
    instrument: str | None,
) -> SavedRun:
    """Parse `file`, join the conductivity log `vsec` to it, and save the readings as blobs."""
    chunks = read_run(file, options, limits, crs)
    if vsec is None:
        return save_run(blobs, chunks, crs, instrument)
    log = ConductivityLog(read_vsec(vsec, limits))
    saved_run = save_run(blobs, map(log.join_readings, chunks), crs, instrument)
    if unmatched_count := saved_run.overview.readings - log.matched_count:
        distance = MAX_CONDUCTIVITY_DISTANCE_METRES
        message = f"{unmatched_count} readings have no VSEC point within {distance} m."
        saved_run.overview.warnings.append(Reason(code="without_conductivity", message=message))
    return saved_run


def build_column_legend(blobs: BlobStore, points: RunPoints, column: str) -> list[LegendClass]:
    """Build the legend of a numeric `column` of the GeoJSON export; empty for any other name."""
    chunks = []
    for table in points.iterate_tables(blobs, extrapolated=True):
        frame = table.to_flat_frame(points.analytes, list(points.columns)).drop_nulls("longitude")
        if column not in frame.columns or not frame[column].dtype.is_numeric():
            return []
        chunks.append(frame[column].drop_nulls().to_numpy())
    return build_legend(np.concatenate(chunks))
