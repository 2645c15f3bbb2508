"""Band selection with PLSR at default settings, against pls4all and ikpls."""

from dataclasses import replace

import numpy as np
from pls4all.sklearn import CARSSelector, GASelector

from benchmarks.data import make_mixture_training, make_regional_training
from benchmarks.ikpls_peer import compute_rmsecv, fit_ikpls, measure_fastest_algorithm
from benchmarks.report import (
    Check,
    check_agreement,
    make_speedup_row,
    measure_best_time,
    measure_call,
)
from soilcal.core.metrics import compute_metrics
from soilcal.core.numerics.folds import subsample_indices
from soilcal.methods.regression.pls.regressor import Plsr
from soilcal.methods.regression.regressor import SubsetScorer
from soilcal.methods.selection.aco import Aco
from soilcal.methods.selection.cars import Cars
from soilcal.methods.selection.frfs import Frfs
from soilcal.methods.selection.ga import Ga
from soilcal.methods.selection.ise import Ise
from soilcal.methods.selection.rfe import Rfe
from soilcal.methods.selection.spa import Spa
from soilcal.methods.selection.uve import Uve

REPLAY_COUNT = 40
# Limits on soilcal's test RMSE relative to the peer's. Quick runs are noisier.
MAX_RMSE_RATIO, QUICK_MAX_RMSE_RATIO = 1.03, 1.1


class RecordingScorer(SubsetScorer):
    """A PLS scorer that runs `selector` and records the subsets that it scores and ranks."""

    def __init__(self, training, selector):
        self.components = getattr(selector, "max_components", 20)
        self.scorer = Plsr(max_components=self.components, folds=selector.folds).engine(training)
        self.scored, self.ranked = [], []
        selector.select_with_scorer(training, self)

    def score(self, subsets):
        self.scored += subsets
        return self.scorer.score(subsets)

    def rank(self, bands):
        self.ranked.append(bands)
        return self.scorer.rank(bands)


def _format_title(name, training):
    return "{}, {:,} x {}".format(name, *training.x.shape)


def _measure_selector(selector, training):
    """Time `selector` after a warm-up run on six bands, which loads the kernels."""
    warm_up_settings = {"runs": 2} if "runs" in type(selector).model_fields else {}
    selector.model_copy(update=warm_up_settings).select(training.select_bands(np.arange(6)))
    return measure_best_time(selector.select, training, budget=1)


def _replay_calls(calls, function):
    """Extrapolate the time of all `calls` from a sample; also return it and its results."""
    sample = [
        sorted(calls, key=len)[index] for index in subsample_indices(len(calls), REPLAY_COUNT)
    ]
    runs = [function(bands) for bands in sample]
    seconds = sum(seconds for seconds, _ in runs) * len(calls) / max(1, len(sample))
    return seconds, sample, [result for _, result in runs]


def _compare_with_ikpls(name, selector, training):
    """Compare the whole search with the time ikpls takes for its distinct scores and rankings."""
    seconds, _ = _measure_selector(selector, training)
    peer, peer_seconds, check = replay_with_ikpls(selector, training)
    yield make_speedup_row(_format_title(name, training), seconds, peer, peer_seconds, 12, check)


def replay_with_ikpls(selector, training):
    """Repeat the search's scores and rankings with ikpls; return a label, its time and a check."""
    recorder, y = RecordingScorer(training, selector), training.y

    def score(bands):
        x = training.x.take(bands, axis=1)
        return measure_fastest_algorithm(
            compute_rmsecv, x, y, recorder.scorer.folds, recorder.components, budget=0.01
        )

    def rank(bands):
        components = int(recorder.scorer.compute_rmse(bands).argmin()) + 1
        return measure_fastest_algorithm(
            fit_ikpls, training.x.take(bands, axis=1), y.copy(), components, budget=0.01
        )

    scoring_seconds, sample, curves = _replay_calls(recorder.scored, score)
    ranking_seconds, *_ = _replay_calls(recorder.ranked, rank)
    check = check_agreement(recorder.scorer.score(sample), [curve.min() for curve in curves], 1e-6)
    peer = f"ikpls, from {len(sample)} of {len(recorder.scored):,} scores"
    return peer, scoring_seconds + ranking_seconds, check


def measure_frfs(quick):
    return _compare_with_ikpls("FRFS", Frfs(), make_regional_training(quick))


def measure_rfe(quick):
    return _compare_with_ikpls("RFE", Rfe(), make_regional_training(quick))


def measure_aco(quick):
    return _compare_with_ikpls("ACO", Aco(), make_regional_training(quick))


def measure_ise(quick):
    return _compare_with_ikpls("ISE", Ise(), make_regional_training(quick))


def measure_leardi(quick):
    selector = Ga(coding="leardi", runs=3 if quick else None)
    return _compare_with_ikpls("Leardi's GA", selector, make_regional_training(quick))


def measure_spa(quick):
    """Time ikpls at up to 20 components; check at full rank, where PLS equals least squares."""
    training = make_regional_training(quick)
    [row], selection = _compare_with_ikpls("SPA", Spa(), training), Spa().select(training)
    x = training.x.take(selection.bands, axis=1)
    expected = compute_rmsecv(1, x, training.y, training.assign_folds(10), x.shape[1])[-1]
    yield replace(
        row,
        peer=f"a naive loop over {row.peer}",
        check=check_agreement(selection.findings.chosen["rmsecv"], expected, 1e-6),
    )


class IkplsUve(Uve):
    algorithm: int

    def fit_jackknife(self, training, noise, resample_folds):
        y, folds = training.y, training.assign_folds(self.folds)
        components = self.select_component_count(
            compute_rmsecv(2, training.x.copy(), y, folds, self.max_components)
        )
        x = np.hstack([training.x, 1e-10 * training.x.std() * noise])
        splits = (resample_folds != part for part in range(resample_folds.max() + 1))
        fits = (fit_ikpls(self.algorithm, x[rows], y[rows], components) for rows in splits)
        return components, np.array([model.B[-1, :, 0] for model in fits])


def measure_uve(quick):
    training = make_regional_training(quick)
    seconds, selection = _measure_selector(Uve(), training)
    peer_seconds, expected = measure_fastest_algorithm(
        lambda algorithm: IkplsUve(algorithm=algorithm).select(training)
    )
    differing = len(np.setxor1d(selection.bands, expected.bands))
    check = Check(f"{differing} of {len(selection.bands)} bands differ", not differing)
    yield make_speedup_row(
        _format_title("UVE", training), seconds, "ikpls", peer_seconds, 12, check
    )


def _make_train_test(quick):
    samples, bands = (300, 100) if quick else (1430, 410)
    all_data, rows = make_mixture_training(2 * samples, bands), np.arange(2 * samples) < samples
    return all_data.select_rows(rows), all_data.select_rows(~rows)


def check_test_rmse(quick, training, test, *subsets):
    """Compare the subsets by test RMSE, since two random searches select different bands."""
    errors = []
    for bands in subsets:
        predicted = (
            Plsr().fit(training.select_bands(bands)).model.predict(test.select_bands(bands).x)
        )
        errors.append(compute_metrics(test.y, predicted).rmse)
    pairs = (
        f"{rmse:.3f} on {len(bands)} bands" for rmse, bands in zip(errors, subsets, strict=True)
    )
    return Check(
        f"test RMSE {' against '.join(pairs)}",
        errors[0] <= (QUICK_MAX_RMSE_RATIO if quick else MAX_RMSE_RATIO) * errors[1],
    )


def measure_cars(quick):
    """Compare with pls4all's default solver, SIMPLS, which is its fastest."""
    training, test = _make_train_test(quick)
    seconds, selection = _measure_selector(Cars(), training)
    peer = CARSSelector(n_components=20, n_iterations=50, n_folds=10)
    peer_seconds, _ = measure_best_time(
        peer.fit, training.x, training.y, budget=0.5 if quick else 4
    )
    check = check_test_rmse(quick, training, test, selection.bands, peer.selected_indices_)
    yield make_speedup_row(
        _format_title("CARS, 50 runs", training), seconds, "pls4all", peer_seconds, 40, check
    )


def extrapolate_pls4all_ga(training):
    """Run two generations of pls4all, extrapolated to as many subsets of equal size as `Ga` scores.

    Returns:
        A label, the extrapolated time, the selected bands, and the number of subsets.
    """
    population, generations = 30, 2
    sizes = [len(bands) for bands in RecordingScorer(training, Ga()).scored]
    min_size, max_size = np.quantile(sizes, [0.1, 0.9]).astype(int)
    peer = GASelector(
        n_components=20,
        n_generations=generations,
        population_size=population,
        min_features=min_size,
        max_features=max_size,
        n_folds=10,
    )
    seconds = measure_call(peer.fit, training.x, training.y)[0] / (population * generations)
    label = f"pls4all, from {population * generations}"
    return label, seconds * len(sizes), peer.selected_indices_, len(sizes)


def measure_ga(quick):
    training, test = _make_train_test(quick)
    seconds, selection = _measure_selector(Ga(), training)
    peer, peer_seconds, peer_bands, subset_count = extrapolate_pls4all_ga(training)
    check = check_test_rmse(quick, training, test, selection.bands, peer_bands)
    title = _format_title(f"GA, {subset_count:,} evaluations", training)
    yield make_speedup_row(title, seconds, peer, peer_seconds, 12, check)
