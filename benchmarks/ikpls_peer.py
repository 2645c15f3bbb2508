"""The ikpls baseline: centred and unscaled like soilcal, with its faster algorithm."""

import io
from contextlib import redirect_stdout

import numpy as np
from ikpls.fast_cross_validation.numpy import PLS as FastCrossValidation
from ikpls.numpy import PLS

from benchmarks.report import measure_best_time

ALGORITHMS = (1, 2)
OPTIONS = {"scale_X": False, "scale_Y": False, "copy": False}


def measure_fastest_algorithm(function, *arguments, budget=0.5):
    """Return the time and result of `function(algorithm, *arguments)` for the faster algorithm."""
    runs = (
        measure_best_time(function, algorithm, *arguments, budget=budget)
        for algorithm in ALGORITHMS
    )
    return min(runs, key=lambda run: run[0])


def compute_rmsecv(algorithm, x, y, folds, components):
    """Return the RMSECV at every component count."""
    with redirect_stdout(io.StringIO()):
        squares = FastCrossValidation(algorithm, **OPTIONS).cross_validate(
            x, y, min(components, x.shape[1]), folds, _sum_squared_errors, n_jobs=1, verbose=0
        )
    return np.sqrt(sum(squares.values()) / len(y))


def fit_ikpls(algorithm, x, y, components):
    """Fit a PLS model, centring `x` and `y` in place."""
    return PLS(algorithm, **OPTIONS).fit(x, y, components)


def _sum_squared_errors(observed, predicted):
    return ((predicted - observed) ** 2).sum(axis=(1, 2))
