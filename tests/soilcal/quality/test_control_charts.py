import numpy as np
import pytest
from scipy import stats

from soilcal.quality.control_charts import ChartState, find_violated_rule


@pytest.mark.parametrize(
    ("scores", "rule"),
    [
        ([0, 3.1], "past_action"),
        ([2.9], None),
        ([-2.1, 0, -2.1], "two_of_three"),
        ([2.1, -2.1], None),
        ([2.1, 0, 0, 2.1], None),
        ([2.1, 2.1, 0], None),
        ([0.3] * 9, "nine_in_a_row"),
        ([-1] + [0.3] * 8, None),
        ([0.1] * 9, None),
    ],
)
def test_run_rules(scores, rule):
    assert find_violated_rule(scores, 0.2) == rule


def test_limits_are_students_prediction_limits_from_the_first_twenty_scans():
    values, chart = np.sin(np.arange(30) * 2.0), ChartState(least_sd=1e-9)
    assert not any(chart.add_scan(value)[1] for value in values)
    spread = stats.tstd(values[:20]) * (1 + 1 / 20) ** 0.5
    limits = chart.limits
    assert limits.centre == pytest.approx(values[:20].mean())
    assert [limits.warning, limits.action] == pytest.approx(
        spread * stats.t.ppf(stats.norm.cdf([2, 3]), 19)
    )


def test_value_beyond_the_action_limit_signals():
    chart = create_chart()
    assert chart.add_scan(chart.limits.centre - 1.01 * chart.limits.action)[1] == "past_action"


def test_missing_value_signals():
    assert create_chart().add_scan(None) == (None, "no_value")


def test_constant_value_gives_no_signal():
    chart = ChartState(least_sd=1e-4)
    assert not any(chart.add_scan(0.1 + 0.2)[1] for _ in range(40))


def create_chart():
    chart = ChartState(least_sd=1e-9)
    for value in np.sin(np.arange(10) * 2.0):
        chart.add_scan(value)
    return chart


def test_each_scan_of_a_batch_is_compared_with_the_action_limit():
    rules = [rule for _, rule in create_chart().add_batch([0, 10, -10, None])]
    assert rules == [None, "past_action", "past_action", "no_value"]


def test_a_batch_adds_one_scan_to_the_chart_state():
    chart, single_scan_chart = create_chart(), create_chart()
    assert not any(rule for _, rule in chart.add_batch([0.9] * 12))
    single_scan_chart.add_scan(0.9)
    assert chart == single_scan_chart


def test_the_state_rebuilt_from_points_equals_the_incremental_one():
    rng, chart, points = np.random.default_rng(0), ChartState(least_sd=1e-9), []
    for batch in range(40):
        values = rng.normal(size=rng.integers(1, 4)).tolist() + [20.0] * (batch % 9 == 8)
        evaluations = zip(values, chart.add_batch(values), strict=True)
        points += [(str(batch), value, *evaluation) for value, evaluation in evaluations]
    assert any(rule for *_, rule in points)
    assert ChartState.from_points(1e-9, points) == chart
