"""Conversion of stored results to georeferenced arrays, for one depth layer and one survey."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from itertools import compress

import numpy as np
import polars as pl
from scipy.special import ndtri

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats, Ints, Mask
from soilcal.core.results import Reason
from soilcal.field.mapping.density import read_measured_density
from soilcal.field.mapping.survey import GeoreferencedResults, SurveyedProperty
from soilcal.field.readings import read_result_layers
from soilcal.field.sampling.core_diagnostics import CoreDiagnostics
from soilcal.field.sampling.core_layers import has_stacked_ranges, is_depth_range
from soilcal.formats.identity import group_samples
from soilcal.formats.scans import format_names, make_warnings
from soilcal.formats.tables.metadata.dates import SamplingDate, read_sampling_dates
from soilcal.formats.tables.metadata.layers import Layer, select_layer
from soilcal.formats.tables.metadata.sample_keys import Position, SampleKey
from soilcal.formats.writers.result_table import ResultTable
from soilcal.model.calibration import Calibration

MAX_SURVEY_DAYS = 300


def georeference_results(
    tables: Iterable[ResultTable],
    calibration: Calibration,
    coverage: float | Floats,
    layer: tuple[float, float] | str | None = None,
    year: int | None = None,
    batch_indices: Ints | None = None,
) -> GeoreferencedResults:
    """Collect the coordinates, values and standard errors of the results to map.

    Args:
        tables: The results of batches or of a run.
        calibration: The model that predicted them.
        coverage: The coverage of all their intervals, or of each row's.
        layer: A depth range or a label; required if the samples are from several layers.
        year: Required if the samples are from several sampling years.
        batch_indices: Each row's batch, higher for a newer one, if there are several batches. A
            sample that is in several then keeps only its newest result with a position and values.

    Raises:
        InputError: If `layer` or `year` is required and missing, or matches no sample.
    """
    samples, names, layers, dates, densities = [], [], [], [], []
    predictions: dict[str, list[pl.DataFrame]] = {name: [] for name in calibration.predictors}
    for table in tables:
        samples.append(table.samples.select("longitude", "latitude", pl.col("status") == "caution"))
        if batch_indices is not None:
            names += table.samples.select("id", "instrument").rows()
        layers += read_result_layers(table)
        dates += read_sampling_dates(table.metadata, len(table.samples))
        densities.append(read_measured_density(table.metadata, len(table.samples)))
        for name, frames in predictions.items():
            frames.append(table.predictions[name].select("value", "lower", "upper"))
    sample_values = pl.concat(samples).cast(pl.Float64).to_numpy()
    is_located = ~np.isnan(sample_values[:, 0])
    # Rows without a position, such as check soils, are not mapped and so add no layer.
    layers = [
        row_layer if has_position else Layer()
        for row_layer, has_position in zip(layers, is_located, strict=True)
    ]
    is_selected = _select_one_layer(layers, layer)
    is_selected &= _select_one_survey(dates, is_selected & is_located, year)
    values = {name: pl.concat(frames).to_numpy() for name, frames in predictions.items()}
    superseded_rows: list[int] = []
    if batch_indices is not None:
        has_values = ~np.isnan([columns[:, 0] for columns in values.values()]).any(axis=0)
        keys = {
            row: SampleKey(layers[row], dates[row], Position(*sample_values[row, :2].tolist()))
            for row in np.flatnonzero(is_selected & is_located & has_values).tolist()
        }
        superseded_rows = _find_superseded_rows(names, keys, batch_indices)
        is_selected[superseded_rows] = False
    quantiles = np.broadcast_to(ndtri((1 + coverage) / 2), len(is_selected))[is_selected]
    properties = {}
    for name, target in calibration.description.targets.items():
        value, lower, upper = values[name][is_selected].T.copy()
        errors = np.maximum(value - lower, upper - value) / quantiles
        properties[name] = SurveyedProperty(
            unit=target.unit,
            values=value,
            # A calibration on very few samples gives no intervals, but still has an error.
            errors=np.where(np.isnan(errors), target.validation.rmse, errors),
        )
    return GeoreferencedResults(
        coordinates=sample_values[is_selected, :2],
        is_caution=sample_values[is_selected, 2] > 0,
        properties=properties,
        layers=list(compress(layers, is_selected)),
        source_layers=list(dict.fromkeys(compress(layers, is_located))),
        bulk_density=np.concatenate(densities)[is_selected],
        superseded_ids=[names[row][0] for row in superseded_rows],
    )


def _find_superseded_rows(
    names: Sequence[tuple[str, str | None]], keys: Mapping[int, SampleKey], batch_indices: Ints
) -> list[int]:
    """Return the rows of `keys` whose sample is in a newer batch. `names` are (id, instrument)."""
    rows, superseded_rows = np.array(list(keys), int), []
    for indices in group_samples([names[row] for row in keys], list(keys.values())):
        if len(indices) > 1:
            batches = batch_indices[rows[indices]]
            superseded_rows += rows[indices][batches < batches.max()].tolist()
    return superseded_rows


def make_skill_warnings(
    calibrations: Iterable[Calibration], core_diagnostics: Mapping[str, CoreDiagnostics]
) -> list[Reason]:
    """Warn of properties without predictive skill, whose smooth maps would still look plausible."""
    summary = "Do not rely on the maps of properties predicted no better than by their mean"
    names = dict.fromkeys(
        name
        for calibration in calibrations
        for name, source in (core_diagnostics or calibration.predictors).items()
        if not source.has_skill
    )
    return make_warnings("no_better_than_mean", summary, list(names))


def _select_one_layer(layers: Sequence[Layer], requested: tuple[float, float] | str | None) -> Mask:
    """Select the rows of a layer. Reject a label that covers one depth range below another."""
    is_selected = select_layer(layers, requested)
    selected = dict.fromkeys(compress(layers, is_selected))
    if has_stacked_ranges(filter(is_depth_range, selected)):
        raise InputError(
            "layer_required",
            f"Layer {requested!r} has several depths, which are never mixed. Set layer to one of: "
            f"{format_names(map(str, selected))}.",
        )
    return is_selected


def _select_one_survey(dates: Sequence[SamplingDate], is_mapped: Mask, year: int | None) -> Mask:
    """Select the rows of `year`; without it, all rows if they are from one year or season."""
    mapped_dates = {row_date for row_date in compress(dates, is_mapped) if row_date.year}
    years = sorted({sampling_date.year for sampling_date in mapped_dates if sampling_date.year})
    if year in years:
        return np.array([sampling_date.year == year for sampling_date in dates])
    if year is None and (len(years) <= 1 or _is_one_season(mapped_dates)):
        return np.ones(len(dates), bool)
    problem = (
        f"No reading is from {year}." if year else "The readings are from several sampling years."
    )
    advice = f"Set year to one of: {format_names(map(str, years))}." if years else "Omit year."
    raise InputError("year_required", f"{problem} {advice}")


def _is_one_season(dates: Iterable[SamplingDate]) -> bool:
    """Return whether all `dates` have an unambiguous day, and span at most `MAX_SURVEY_DAYS`."""
    with suppress(ValueError):
        days = [date.fromisoformat(sampling_date.day or "") for sampling_date in dates]
        return (max(days) - min(days)).days <= MAX_SURVEY_DAYS
    return False
