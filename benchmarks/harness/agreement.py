"""Simulated acceptance tests of a model against laboratory values."""

import numpy as np

from soilcal.core.agreement import evaluate_agreement


def evaluate_predictions(reference, predicted, validation_rmse=1.0, validation_count=100):
    """Evaluate predictions that have the 90% intervals of a unit normal error."""
    lower, upper = predicted - 1.645, predicted + 1.645
    return evaluate_agreement(reference, predicted, lower, upper, validation_rmse, validation_count)


def simulate_failure_rate(bias, rpd, trials, seed=0):
    """Return the failure rate of 30-sample tests, with a validation RMSE estimated from 100."""
    rng, failure_count = np.random.default_rng(seed), 0
    for _ in range(trials):
        predicted = rng.normal(20, np.sqrt(rpd**2 - 1), 30)
        validation_rmse = np.sqrt(rng.chisquare(100) / 100)
        reference = predicted + rng.normal(-bias, 1, 30)
        failure_count += not evaluate_predictions(reference, predicted, validation_rmse).passed
    return failure_count / trials
