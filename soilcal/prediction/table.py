"""In-process prediction from scans to a data frame."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl
from pydantic_core import to_json

from soilcal.formats.scans import Scans
from soilcal.formats.tables.metadata.details import SampleMetadata, to_metadata_columns
from soilcal.formats.writers.result_table import Analyte, ResultTable
from soilcal.model.calibration import Calibration
from soilcal.prediction.batch import read_chunks
from soilcal.prediction.predict import PredictionOptions, ResultDict, check_any_grid


def predict_table(
    calibration: Calibration, parts: Sequence[Scans], options: PredictionOptions
) -> pl.DataFrame:
    """Return one row per sample, with the columns of a batch's CSV export and unrounded numbers."""
    check_any_grid((calibration, part.spectra.grid) for part in parts)
    by_position: dict[int, tuple[ResultDict, SampleMetadata]] = {}
    for chunk in read_chunks(parts, options.instrument)[0]:
        chunk_results = chunk.predict(calibration, replace(options, instrument=chunk.instrument))
        rows = zip(chunk_results, chunk.details.root, strict=True)
        by_position.update(zip(chunk.positions, rows, strict=True))
    results, details = zip(*(by_position[index] for index in range(len(by_position))), strict=True)
    targets = calibration.description.targets
    analytes = [Analyte(name, target.unit, target.method) for name, target in targets.items()]
    table = ResultTable.from_json(
        to_json(results), analytes, *to_metadata_columns(details), extrapolated=options.extrapolate
    )
    return table.to_flat_frame(analytes, list(table.metadata))
