"""Contract tests for every selector, coding and engine."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from pydantic import TypeAdapter

from soilcal.core.serialization import dumps, loads
from soilcal.methods.method import get_method_classes
from soilcal.methods.regression.pls.regressor import Plsr
from soilcal.methods.regression.regressor import Training
from soilcal.methods.regression.two_stage_scoring import TwoStageRegressor
from soilcal.methods.selection import AnySelector
from soilcal.methods.selection.search import ENGINES, Search
from soilcal.methods.selection.selector import Selection

INFORMATIVE_BANDS = [3, 12]
FAST_PARAMETERS = {
    "aco": {"ants": 8, "iterations": 3},
    "boruta": {"trees": 15, "rounds": 12},
    "frfs": {"max_bands": 3},
    "ga": {"population": 8, "generations": 4, "runs": 3, "evaluations": 12, "selections": 1},
    "rfe": {"drop": 0.4},
}


def generate_selectors():
    for selector_class in get_method_classes(AnySelector):
        method = selector_class.model_fields["method"].default
        variants = [{}]
        if issubclass(selector_class, Search):
            variants = [{"engine": engine} for engine in ENGINES]
        if method == "ga":
            variants += [{"coding": coding} for coding in ("interval", "real", "leardi")]
            variants += [{"coding": "leardi", "engine": "cubist"}]
        for fields in variants:
            is_slow = method == "boruta" or issubclass(
                ENGINES[fields.get("engine", "plsr")], TwoStageRegressor
            )
            fast_parameters = FAST_PARAMETERS.get(method, {}) if is_slow else {}
            if method == "ga" and not is_slow:
                fast_parameters = {"generations": 15, "runs": 10, "intervals": 8, "selections": 2}
            selector = TypeAdapter(AnySelector).validate_python(
                {"method": method} | fields | fast_parameters
            )
            yield pytest.param(selector, id="-".join([method, *fields.values()]))


pytestmark = pytest.mark.parametrize("selector", list(generate_selectors()))


def make_training(rows=90, bands=16, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, max(bands, 16)))
    y = x[:, INFORMATIVE_BANDS] @ [1.0, -1.0] + 0.1 * rng.normal(size=rows)
    return Training(x[:, :bands].copy(), y, np.arange(rows), 400.0 + 10 * np.arange(bands), seed=7)


@cache
def select_cached(selector):
    return selector.select(make_training())


def test_recovers_informative_bands(selector):
    bands = select_cached(selector).bands
    assert set(INFORMATIVE_BANDS) <= set(bands)
    assert len(bands) <= 12


def test_is_deterministic_on_read_only_input(selector):
    training = make_training()
    training.x.flags.writeable = training.y.flags.writeable = False
    assert dumps(selector.select(training)) == dumps(select_cached(selector))


def test_curves_survive_serialization(selector):
    curves = loads(dumps(select_cached(selector)), Selection).findings.curves
    assert curves == select_cached(selector).findings.curves
    assert curves
    assert all(len(curve.x) == len(curve.y) > 0 for curve in curves)


def test_every_parameter_has_a_description(selector):
    schema = type(selector).model_json_schema()
    assert all(
        "description" in schema["properties"][name]
        for name in selector.model_dump(exclude={"method"})
    )


def test_estimated_time_grows_with_the_data(selector):
    assert (
        0
        < selector.estimate_seconds(6, 2)
        < selector.estimate_seconds(100, 400)
        < selector.estimate_seconds(5000, 2000)
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "training",
    [
        pytest.param(replace(make_training(12, 3), y=np.full(12, 0.1)), id="constant target"),
        pytest.param(replace(make_training(12, 3), x=np.full((12, 3), 0.1)), id="constant bands"),
        pytest.param(make_training(12, 1), id="one band"),
        pytest.param(make_training(12, 2), id="two bands"),
        pytest.param(make_training(6, 8), id="six rows"),
        pytest.param(replace(make_training(6, 3), groups=np.arange(6) // 3), id="two groups"),
    ],
)
def test_degenerate_input_keeps_a_band(selector, training):
    selection = selector.select(training)
    assert 0 <= selection.bands[0] <= selection.bands[-1] < len(training.positions)
    assert all(np.isfinite(curve.y).all() for curve in selection.findings.curves)


def test_finds_no_skill_in_noise_among_replicates(selector):
    rng, groups = np.random.default_rng(1), np.repeat(np.arange(24), 3)
    samples, y = make_training(324), rng.normal(size=324)
    x = samples.x[groups] + 1e-3 * rng.normal(size=(72, 16))
    training = replace(samples, x=x, y=y[groups], groups=groups)
    selection = selector.select(training)
    model = Plsr().fit(training.select_bands(selection.bands)).model
    assert np.std(model.predict(samples.x[24:, selection.bands]) - y[24:]) > 0.97 * y[24:].std()
    if "rmsecv" in selection.findings.chosen:
        assert selection.findings.chosen["rmsecv"] > 0.6 * training.y.std()
