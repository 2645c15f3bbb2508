"""Maps, calibrations and means on real fields: python -m benchmarks.field_accuracy [PART...]."""

import sys

import numpy as np
import shapely
from pydantic_core import to_json
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.stats import sem

from benchmarks.real_fields import (
    FIELDS_WITH_SPECTRA,
    FIELDS_WITHOUT_SPECTRA,
    load_real_field,
    make_grid_field,
)
from soilcal.core import serialization
from soilcal.core.dataset import Column, Dataset
from soilcal.field.geometry.geodesy import to_metres
from soilcal.field.geometry.point_geometry import estimate_gap
from soilcal.field.mapping.core_residuals import attach_cores
from soilcal.field.mapping.field_map import create_map
from soilcal.field.mapping.georeferencing import georeference_results
from soilcal.field.mapping.kriging import KrigingModel
from soilcal.field.mapping.schemas import MapOptions
from soilcal.field.mapping.survey import Survey
from soilcal.field.readings import predict_readings
from soilcal.field.sampling.sites import FieldReadings, propose_sites
from soilcal.field.sampling.spatial_model import SpatialModel
from soilcal.formats.run import Readings
from soilcal.formats.writers.result_table import Analyte, ResultTable
from soilcal.model.calibration import Calibration
from soilcal.plans.calibration import CalibrationPlan
from soilcal.prediction.predict import PredictionOptions
from soilcal.recipes.specs import CalibrationSpec

FOLDS, CORES, DRAWS, READING_FRACTION = 5, 15, 10, 0.8
# Data sets with a skewed property, which the `means` part lays out as fields.
GRID_TARGETS = {
    "geeves": ("total_carbon", "clay"),
    "nirsoil": ("Ciso", "Nt"),
    "yamsys_mir": ("C", "CEC_eff"),
}
GRID_DRAWS = 40
VARIOGRAMS = ("linear", "spherical", "exponential")


def compute_rms(errors, axis=None):
    return np.sqrt(np.nanmean(np.square(errors), axis=axis))


def compute_geometric_mean(ratios):
    return np.exp(np.log(ratios).mean(axis=0))


def measure_kriging():
    """Cross-validate the kriging of laboratory values against PyKrige and inverse distance."""
    from pykrige import OrdinaryKriging

    ratios, covered = [], []
    for field in map(load_real_field, FIELDS_WITH_SPECTRA + FIELDS_WITHOUT_SPECTRA):
        coordinates, gap = field.metres, estimate_gap(field.metres)
        folds = np.random.default_rng(0).permutation(len(coordinates)) % FOLDS
        for y in field.properties.values():
            predictions = np.empty((len(VARIOGRAMS) + 2, len(y)))
            for held_out in folds == np.arange(FOLDS)[:, None]:
                kriging = KrigingModel.fit(coordinates[~held_out], y[~held_out], gap)
                predictions[0, held_out], variances = kriging.predict(coordinates[held_out])
                covered.extend(
                    abs(predictions[0, held_out] - y[held_out])
                    < 1.645 * np.sqrt(variances + kriging.nugget)
                )
                for row, variogram in enumerate(VARIOGRAMS, 1):
                    peer = OrdinaryKriging(
                        *coordinates[~held_out].T, y[~held_out], variogram_model=variogram
                    )
                    predictions[row, held_out] = peer.execute("points", *coordinates[held_out].T)[0]
                weights = (cdist(coordinates[held_out], coordinates[~held_out]) + 1e-9) ** -2
                predictions[-1, held_out] = weights @ y[~held_out] / weights.sum(axis=1)
            errors = compute_rms(predictions - y, axis=1)
            ratios.append(errors[0] / errors[1:])
    peers = [*(f"PyKrige, {variogram}" for variogram in VARIOGRAMS), "inverse distance squared"]
    for peer, peer_ratios in zip(peers, np.transpose(ratios), strict=True):
        print(
            f"{peer}: {compute_geometric_mean(peer_ratios):.3f}, "
            f"lower in {(peer_ratios < 1).sum()} of {len(peer_ratios)}"
        )
    print(f"90% intervals cover {np.mean(covered):.1%}")


def draw_survey(field, seed):
    """Draw a run from 80% of a field's samples, and calibrate on its proposed core sites."""
    count = len(field.degrees)
    rows = np.sort(np.random.default_rng(seed).permutation(count)[: int(READING_FRACTION * count)])
    auxiliary = {} if field.conductivity is None else {"ERa": [*map(str, field.conductivity[rows])]}
    readings = Readings(
        ids=[*map(str, range(len(rows)))],
        longitude=field.degrees[rows, 0],
        latitude=field.degrees[rows, 1],
        spectra=field.spectra.select_rows(rows),
        auxiliary=auxiliary,
        problems=[None] * len(rows),
    )
    truth = {name: y[rows] for name, y in field.properties.items()}
    sites, strata = propose_sites(FieldReadings(lambda: [readings]), CORES, seed)
    core_rows = np.array([int(site[2]) for site in sites])
    columns = {name: (y, "property") for name, y in truth.items()}
    columns |= {name: (getattr(readings, name), "coordinate") for name in ("longitude", "latitude")}
    cores = Dataset(
        ids=[*map(str, core_rows)],
        spectra=readings.spectra.select_rows(core_rows),
        numbers={
            name: Column(values=y[core_rows], below_limit=np.zeros(CORES, bool), role=role)
            for name, (y, role) in columns.items()
        },
    )
    plan = CalibrationPlan(CalibrationSpec(targets=list(truth)), cores, {})
    calibration = serialization.loads(plan.run_locally(), Calibration)
    model = SpatialModel.fit(
        calibration, cores, lambda: [readings], dict.fromkeys(auxiliary, True), 0.01
    )
    return readings, truth, core_rows, cores, model, strata


def map_survey(readings, cores, model, strata, use_position):
    """Return the run's results and map, with position or from spectra alone."""
    calibration = model.calibration
    results = (
        model.predict(readings, PredictionOptions())
        if use_position
        else predict_readings(readings, calibration, PredictionOptions())
    )
    coordinates = {"longitude": readings.longitude, "latitude": readings.latitude}
    table = ResultTable.from_json(to_json(results), [*map(Analyte, model.targets)], coordinates)
    findings = (
        {name: target_model.findings for name, target_model in model.targets.items()}
        if use_position
        else {}
    )
    georeferenced = georeference_results([table], calibration, 0.9)
    georeferenced, _ = attach_cores(georeferenced, cores, calibration, findings, None)
    survey = Survey.from_results(georeferenced, None, None, strata)
    return table, create_map(survey, MapOptions(), calibration, PredictionOptions())


def score_map(readings, truth, core_rows, table, field_map):
    """Yield seven scores per property.

    They are the RMSE away from the cores, the mean's error relative to random cores, the coverage
    of the reading, field and zone intervals, and the relative errors of the field and raster means.
    """
    coordinates = to_metres(field_map.cells.epsg, readings.coordinates)
    centres = field_map.cells.centres
    nearest = KDTree(coordinates).query(centres)[1]
    zones = [shapely.contains_xy(zone, centres) for zone in shapely.from_wkb(field_map.zones)]
    for name, y in truth.items():
        predictions = table.predictions[name]["value", "lower", "upper"].to_numpy()
        value, lower, upper, true = np.delete(
            np.column_stack([predictions, y]), core_rows, axis=0
        ).T
        mean, true_mean = field_map.summary.targets[name], y[nearest].mean()
        random_cores = np.random.default_rng(0).permuted(np.tile(y, (1000, 1)), axis=1)[:, :CORES]
        zone_means = zip(
            (zone_summary.targets[name] for zone_summary in field_map.summary.zones),
            zones,
            strict=True,
        )
        yield (
            compute_rms(value - true),
            (mean.mean - true_mean) / compute_rms(random_cores.mean(axis=1) - true_mean),
            np.mean(((lower <= true) & (true <= upper))[~np.isnan(value)]),
            mean.lower <= true_mean <= mean.upper,
            np.mean(
                [
                    zone_mean.lower <= y[nearest[zone]].mean() <= zone_mean.upper
                    for zone_mean, zone in zone_means
                ]
            ),
            mean.mean / true_mean - 1,
            field_map.layers[name].values.mean() / true_mean - 1,
        )


def score_draws(field, draw_count, modes):
    """Return scores (draws, modes, properties, 7). A mode is `use_position` of `map_survey`."""
    results = []
    for seed in range(draw_count):
        readings, truth, core_rows, *fitted = draw_survey(field, seed)
        maps = (map_survey(readings, *fitted, use_position) for use_position in modes)
        results.append([[*score_map(readings, truth, core_rows, *result)] for result in maps])
    return np.array(results)


def print_bias(name, field, results):
    """Print each property's bias, from `results` (draws, properties, scores)."""
    for target, rows in zip(field.properties, results.swapaxes(0, 1), strict=True):
        errors, raster_errors = rows[:, 5], rows[:, 6]
        print(
            f"  {name}, {target}: bias {errors.mean():+.1%} ± {sem(errors):.1%} "
            f"(raster {raster_errors.mean():+.1%}), RMS {compute_rms(errors):.1%}, "
            f"mean covered {rows[:, 3].mean():.0%}",
            flush=True,
        )


def measure_means():
    """Measure the bias of a field's mean over draws of 15 cores, on skewed properties."""
    for name, targets in GRID_TARGETS.items():
        field = make_grid_field(name, targets)
        print_bias(name, field, score_draws(field, GRID_DRAWS, [True])[:, 0])


def measure_core_calibrations():
    """Score draws of 15 cores against the area-weighted mean of all laboratory values."""
    print("Spectra alone, then with position: RMSE, mean's error; reading, field, zone coverage")
    rows = []
    for name in FIELDS_WITH_SPECTRA:
        scores = score_draws(load_real_field(name), DRAWS, [False, True])
        errors, covered = compute_rms(scores[..., :2], axis=0), np.mean(scores, axis=(0, 2))[:, 2:5]
        errors[:, :, 0] /= errors[0, :, 0]
        rows.append(np.hstack([compute_geometric_mean(errors.swapaxes(0, 1)), covered]))
        print(name, *rows[-1].round(3), sep="\t", flush=True)
        print_bias(name, load_real_field(name), scores[:, 1])
    errors, covered = np.split(np.array(rows), [2], axis=2)
    print(
        "All", *np.hstack([compute_geometric_mean(errors), covered.mean(axis=0)]).round(3), sep="\t"
    )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["kriging", "cores", "means"]:
        {"kriging": measure_kriging, "cores": measure_core_calibrations, "means": measure_means}[
            part
        ]()
