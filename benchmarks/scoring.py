"""PLSR's two inner loops: scoring a subset of bands, and refitting on resamples."""

import numpy as np
from sklearn import config_context
from sklearn.cross_decomposition import PLSRegression

from benchmarks.data import make_mixture_training
from benchmarks.ikpls_peer import compute_rmsecv, measure_fastest_algorithm
from benchmarks.report import check_agreement, make_speedup_row, measure_best_time
from soilcal.fitting.resampling import score_resamples
from soilcal.methods.regression.pls.regressor import Plsr
from soilcal.methods.validation.bootstrap import Bootstrap

# Samples, bands, bands in the subset, components.
SHAPES = [(1430, 410, 30, 15), (1430, 410, 205, 20), (8971, 949, 450, 20), (103, 2001, 30, 10)]
SUBSETS = 8


def measure_subsets(quick):
    for shape in [(100, 40, 12, 5)] if quick else SHAPES:
        yield _score_subsets(*shape)


def _score_subsets(samples, bands, size, components):
    """Time subset scoring, without the cross products that a search computes only once."""
    training, rng = make_mixture_training(samples, bands), np.random.default_rng(0)
    subsets = [np.sort(rng.choice(bands, size, replace=False)) for _ in range(SUBSETS)]
    scorer, folds = Plsr(max_components=components).engine(training), training.assign_folds(10)
    scorer.score(subsets)
    seconds, scores = measure_best_time(scorer.score, subsets)
    x = training.x.take(subsets[0], axis=1)
    peer_seconds, curve = measure_fastest_algorithm(
        compute_rmsecv, x, training.y, folds, components
    )
    label = f"10-fold PLSR score: {size} bands of {samples:,} x {bands:,}, {components} components"
    return make_speedup_row(
        label,
        seconds / SUBSETS,
        "ikpls",
        peer_seconds,
        15,
        check_agreement(scores[0], curve.min(), 1e-8),
    )


def measure_resamples(quick):
    repeats, timed_count, components = (100, 10, 10) if quick else (10_000, 500, 10)
    training, scheme = make_mixture_training(103, 94), Bootstrap(repeats=repeats, fixed=True)
    splits = scheme.draw_training_masks(
        training.groups, timed_count, np.random.default_rng(training.seed)
    )

    def compute_rmse(rows):
        model = PLSRegression(components, scale=False, copy=False)
        predicted = model.fit(training.x[rows], training.y[rows]).predict(training.x[~rows])
        return np.sqrt(np.mean((predicted - training.y[~rows]) ** 2))

    plsr = Plsr(components=components)
    seconds, (_, errors) = measure_best_time(
        score_resamples, scheme, plsr, training, None, budget=2
    )
    with config_context(assume_finite=True, skip_parameter_validation=True):
        peer_seconds, expected = measure_best_time(
            lambda: [compute_rmse(rows) for rows in splits], budget=2
        )
    yield make_speedup_row(
        f"{repeats:,} resamples of PLSR, 103 x 94, {components} components",
        seconds,
        f"scikit-learn, from {timed_count} of them",
        peer_seconds * repeats / timed_count,
        30,
        check_agreement(errors[:timed_count], expected, 1e-8),
    )
