"""Conductivity values and predictions for a run's readings."""

from collections.abc import Callable

import numpy as np

from soilcal.core.spectra import Spectra
from soilcal.field.geometry.geodesy import PointIndex
from soilcal.formats.instruments.veris import Conductivity
from soilcal.formats.run import NO_DATA, Readings
from soilcal.formats.tables.metadata.layers import Layer, read_layers
from soilcal.formats.writers.result_table import ResultTable
from soilcal.model.calibration import Calibration
from soilcal.model.estimates import Estimates
from soilcal.prediction.predict import PredictionOptions, ResultDict, build_results

# At 10 km/h a mapper logs every 3 m, on passes about 15 m apart.
MAX_CONDUCTIVITY_DISTANCE_METRES = 10


class ConductivityLog:
    def __init__(self, log: Conductivity) -> None:
        self._points = PointIndex(log.coordinates)
        # The last entry is for readings with no neighbour.
        self._cells = {
            name: ["" if np.isnan(value) else f"{value:g}" for value in values] + [""]
            for name, values in (("vsec_shallow", log.shallow), ("vsec_deep", log.deep))
        }
        self.matched_count = 0

    def join_readings(self, readings: Readings) -> Readings:
        """Return `readings` with the nearest logged conductivity as auxiliary columns."""
        rows = self._points.find_nearest(readings.coordinates, MAX_CONDUCTIVITY_DISTANCE_METRES)
        self.matched_count += int((rows >= 0).sum())
        columns = {name: [cells[row] for row in rows] for name, cells in self._cells.items()}
        return readings.model_copy(update={"auxiliary": readings.auxiliary | columns})


def predict_readings(
    readings: Readings,
    calibration: Calibration,
    options: PredictionOptions,
    apply_correction: Callable[[Estimates, Readings], None] | None = None,
) -> list[ResultDict]:
    """Predict a chunk of readings.

    A no-data marker invalidates a reading only at a band that the calibration uses.
    `apply_correction` modifies the estimates in place, before reporting rules apply.
    """
    spectra = readings.spectra
    is_unusable = np.array([problem not in (None, NO_DATA) for problem in readings.problems])
    if is_unusable.any():
        values = np.where(is_unusable[:, None], np.nan, spectra.values)
        spectra = Spectra(values=values, grid=spectra.grid, signal=spectra.signal)
    estimates = calibration.estimate(spectra, options.coverage, options.extrapolate)
    if apply_correction:
        apply_correction(estimates, readings)
    return build_results(calibration, readings.ids, estimates, options, readings.problems)


def read_result_layers(table: ResultTable) -> list[Layer]:
    """Return the depth layer of each result of a batch or a run."""
    depths = table.samples.select("depth_top_cm", "depth_bottom_cm").to_dict()
    return read_layers(table.metadata | depths, len(table.samples))


def make_unpredicted_results(readings: Readings) -> list[ResultDict]:
    return [
        {
            "id": sample_id,
            "status": "invalid" if problem else "ok",
            "reasons": [problem] if problem else [],
        }
        for sample_id, problem in zip(readings.ids, readings.problems, strict=True)
    ]
