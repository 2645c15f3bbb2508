"""Cost and accuracy of two-stage searches scored by Cubist or a random forest."""

import warnings

import numpy as np
from cubist import Cubist as PackageCubist
from sklearn.ensemble import RandomForestRegressor

from benchmarks.data import load_real_training, make_regional_training, make_training, standardize
from benchmarks.report import Check, Row, make_cost_row, measure_call
from soilcal.core.metrics import compute_metrics
from soilcal.methods.regression.cubist.regressor import Cubist
from soilcal.methods.regression.random_forest.regressor import RandomForest
from soilcal.methods.selection.aco import Aco
from soilcal.methods.selection.boruta import Boruta
from soilcal.methods.selection.frfs import Frfs
from soilcal.methods.selection.ga import Ga
from soilcal.methods.selection.rfe import Rfe

TASKS = [("nirsoil", "Nt"), ("geeves", "silt"), ("limesoda_sp231", "SOM"), ("nirsoil", "CEC")]


def measure_cross_validation(estimator, training, timed_folds):
    """Extrapolate ten folds from `timed_folds`. Inputs are scaled, as Cubist needs."""
    x, y, folds = standardize(training.x), standardize(training.y), training.assign_folds(10)

    def run_folds():
        for fold in range(timed_folds):
            estimator.fit(x[folds != fold], y[folds != fold]).predict(x[folds == fold])

    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return measure_call(run_folds)[0] * 10 / timed_folds


def _make_searches(engine):
    searches = [search(engine=engine) for search in (Ga, Aco, Rfe, Frfs)]
    return [*searches, Boruta()] if engine == "random_forest" else searches


def _measure_selection_costs(quick, engine, estimator, peer):
    training = make_regional_training(quick)
    peer_seconds = measure_cross_validation(estimator, training, 1)
    for search in _make_searches(engine):
        seconds, selection = measure_call(search.select, training)
        label = "{} scored by {}, {:,} x {}".format(search.method, engine, *training.x.shape)
        check = Check(f"keeps {len(selection.bands)} bands; see two-stage")
        yield make_cost_row(label, seconds, f"10 folds of {peer}, from one", peer_seconds, 3, check)


def measure_cubist_selection(quick):
    estimator = PackageCubist(100, n_committees=10)
    return _measure_selection_costs(quick, "cubist", estimator, "cubist, 10 committees")


def measure_forest_selection(quick):
    estimator = RandomForestRegressor(500, max_features=20, min_samples_split=5)
    return _measure_selection_costs(quick, "random_forest", estimator, "scikit-learn, 500 trees")


def measure_two_stage(quick):
    """Compare the test RMSE on real soils of two-stage and fully scored searches.

    GA and ACO keep their 12 x 10 and 12 x 8 candidates in both: the defaults would take hours.
    """
    samples, bands, tasks = (30, 3, 1) if quick else (80, 20, 2)
    settings = {"ga": {"population": 12, "generations": 10}, "aco": {"ants": 12, "iterations": 8}}
    regressors = {"cubist": Cubist(committees=10, neighbors=0), "random_forest": RandomForest()}
    ratios = []
    for engine, regressor in regressors.items():
        for two_stage in _make_searches(engine):
            exhaustive = two_stage.model_copy(
                update={"race": False} | settings.get(two_stage.method, {})
            )
            splits = [_split_task(len(ratios) + task, samples, bands) for task in range(tasks)]
            errors = [
                [_compute_test_rmse(search, regressor, *split) for split in splits]
                for search in (two_stage, exhaustive)
            ]
            ratios += list(np.divide(*errors))
            two_stage_text, exhaustive_text = (
                ", ".join(f"{rmse:.3g}" for rmse in search_errors) for search_errors in errors
            )
            label = f"Test RMSE after {two_stage.method} scored by {engine}, {samples} x {bands}"
            yield Row(
                label,
                two_stage_text,
                f"fully scored: {exhaustive_text}",
                f"{_compute_geometric_mean(ratios[-tasks:]):.3f}",
            )
    overall = _compute_geometric_mean(ratios)
    label = f"Two-stage against fully scored search: geometric mean of {len(ratios)} runs"
    yield Row(label, "", "", f"{overall:.3f}", "at most 1.03", overall <= 1.03)


def _split_task(number, samples, bands):
    task, seed = load_real_training(*TASKS[number % len(TASKS)], bands), 1000 + number
    training_rows, test_rows = np.split(
        np.random.default_rng(seed).permutation(len(task.y)), [samples]
    )
    return make_training(task.x[training_rows], task.y[training_rows], seed), task.select_rows(
        test_rows
    )


def _compute_test_rmse(search, regressor, training, test):
    bands = search.select(training).bands
    model = regressor.fit(training.select_bands(bands)).model
    return compute_metrics(test.y, model.predict(test.select_bands(bands).x)).rmse


def _compute_geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))
