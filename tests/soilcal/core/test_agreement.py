import numpy as np
import pytest
from scipy import stats

from benchmarks.harness.agreement import evaluate_predictions, simulate_failure_rate

PREDICTED, NOISE = np.random.default_rng(0).normal([[20], [0]], [[3], [1]], (2, 5000))


@pytest.mark.parametrize("count", [3, 20, 500])
def test_checks_match_scipy(count):
    random = np.random.default_rng(count)
    predicted = random.normal(10, 3, count)
    reference = 0.9 * predicted + random.normal(0.7, 1.2, count)
    errors, regression = predicted - reference, stats.linregress(predicted, reference)

    agreement = evaluate_predictions(reference, predicted, 1.1, 80)

    bias, sep, slope = (check for _, check in agreement.checks)
    t_test = stats.ttest_rel(predicted, reference)
    assert (bias.value - bias.limit, bias.value + bias.limit) == pytest.approx(
        tuple(t_test.confidence_interval())
    )
    assert bias.passed == (t_test.pvalue >= 0.05)
    assert (sep.value, sep.limit) == pytest.approx(
        (stats.tstd(errors), 1.1 * stats.f.ppf(0.95, count - 1, 79) ** 0.5)
    )
    assert (slope.value, slope.limit) == pytest.approx(
        (regression.slope, stats.t.ppf(0.975, count - 2) * regression.stderr)
    )
    assert agreement.coverage == np.mean(np.abs(errors) <= 1.645)


@pytest.mark.parametrize("rpd", [2, 4])
def test_failure_rate_separates_unbiased_from_biased_models(rpd):
    assert simulate_failure_rate(0, rpd, 1500) <= 0.08
    assert simulate_failure_rate(1, rpd, 500) >= 0.95


def test_significant_but_small_bias_passes():
    agreement = evaluate_predictions(PREDICTED + NOISE + 0.2, PREDICTED)
    assert (agreement.checks.bias.passed, agreement.passed) == (False, True)


def test_large_scatter_fails_on_sep():
    assert "SEP" in evaluate_predictions(PREDICTED + 2 * NOISE, PREDICTED).message


def test_steep_slope_fails():
    agreement = evaluate_predictions(20 + 1.25 * (PREDICTED - 20) + NOISE / 2, PREDICTED)
    assert (agreement.passed, agreement.message[:20]) == (False, "Failed on slope 1.25")


@pytest.mark.parametrize("count", [0, 1, 2, 19])
def test_too_few_samples_never_pass(count):
    reference = np.arange(count, dtype=float)
    agreement = evaluate_predictions(reference, reference + 0.1 * np.sin(reference))
    assert (agreement.passed, agreement.conclusive) == (False, False)
    assert "NaN" not in agreement.model_dump_json()
