import os
import re

import numpy as np
import pytest
from cubist import Cubist as PackageCubist
from pydantic import ValidationError

from benchmarks.harness.reference_data import load_soils
from soilcal.core.errors import InputError
from soilcal.core.serialization import dumps, loads
from soilcal.methods.regression.cubist import child_process
from soilcal.methods.regression.cubist.model import CubistModel
from soilcal.methods.regression.cubist.regressor import Cubist
from soilcal.methods.regression.regressor import Training
from tests.support.onnx_runtime import run_as_onnx

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")


def make_training(x, y):
    return Training(x, y, np.arange(len(y)), 1000.0 + 2 * np.arange(x.shape[1]), seed=1)


def make_piecewise_linear_data(rows=150, bands=20, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, bands))
    return x, 3 * np.abs(x[:, 0]) + x[:, 1] + 0.2 * rng.normal(size=rows)


def evaluate_rule_text(rules, positions, row):
    committees = {}
    for rule in rules:
        text = re.sub(r"\[([\d.]+)\]", lambda m: f"({row[positions == float(m[1])][0]})", rule)
        committee, condition, formula, low, high = re.fullmatch(
            r"Committee (\d+), rule \d+: (?:always|if (.+) then) (.+), "
            r"limited to between (\S+) and (\S+)",
            text,
        ).groups()
        if eval(condition or "True"):
            value = np.clip(eval(formula), float(low), float(high))
            committees.setdefault(committee, []).append(value)
    return np.mean([np.mean(values) for values in committees.values()])


@pytest.mark.parametrize(("committees", "neighbors"), [(1, 0), (5, 0), (1, 1), (5, 5), (3, 9)])
@pytest.mark.parametrize("data", ["piecewise linear", "soil"])
def test_predictions_match_the_cubist_package(data, committees, neighbors):
    if data == "soil":
        dataset = load_soils("limesoda_sp231")
        x, y = np.diff(dataset.spectra.values[:180, ::8]), dataset.numbers["SOM"].values[:180]
    else:
        x, y = make_piecewise_linear_data(180)
    new_x = np.vstack([x[140:], 1.5 * x[:5] - 0.5 * x.mean(axis=0)])
    x, y = x[:140], y[:140]
    model = Cubist(committees=committees, neighbors=neighbors).fit(make_training(x, y)).model
    scaling = model.scaling
    package = PackageCubist(100, n_committees=committees, neighbors=neighbors or None)
    package.fit(scaling.scale_spectra(x).astype(float), scaling.scale_target(y).astype(np.float32))
    if neighbors:
        max_distance = float(re.search(r'maxd="(.+?)"', package.model_)[1])
        assert model.neighbors.farthest == pytest.approx(max_distance, rel=0.1)
        correction = model.neighbors.model_copy(update={"farthest": max_distance})
        model = model.model_copy(update={"neighbors": correction})
    expected = scaling.unscale_target(package.predict(scaling.scale_spectra(new_x).astype(float)))
    np.testing.assert_allclose(model.predict(new_x), expected, atol=1e-4 * y.std())


@pytest.mark.parametrize(("x_scale", "y_scale"), [(1, 1), (1e-6, 1), (1, 1e-4)])
def test_small_values_keep_their_linear_terms(x_scale, y_scale):
    x = np.linspace(1, 3, 20)[:, None]
    y = 2 * x[:, 0] + 0.05 * np.random.default_rng(0).normal(size=20)
    training = make_training(x * x_scale, y * y_scale)
    fit = Cubist(committees=1, neighbors=0, max_rules=1).fit(training)
    assert np.std(fit.model.predict(training.x) / y_scale - y) < 0.06
    new_x = np.array([[-50.0], [2.2], [50]]) * x_scale
    from_text = [evaluate_rule_text(fit.findings.rules, training.positions, row) for row in new_x]
    np.testing.assert_allclose(from_text, fit.model.predict(new_x), rtol=1e-6)


def test_rule_text_reproduces_the_predictions():
    x, y = make_piecewise_linear_data()
    training = make_training(1e-3 * x + 0.4, y)
    fit = Cubist(committees=3, neighbors=0).fit(training)
    new_x = 1e-3 * make_piecewise_linear_data(10, seed=1)[0] + 0.4
    from_text = [evaluate_rule_text(fit.findings.rules, training.positions, row) for row in new_x]
    assert any(" if " in rule for rule in fit.findings.rules)
    np.testing.assert_allclose(from_text, fit.model.predict(new_x), atol=1e-3)


def test_tuning_from_one_fit_equals_a_fit_per_setting():
    training = make_training(*make_piecewise_linear_data(80, 8))
    fit, folds = Cubist(folds=2).fit(training), training.assign_folds(2)
    surface = fit.findings.surfaces[0]
    for row, committees in enumerate(surface.x):
        for column, neighbors in enumerate(surface.y):
            fixed = Cubist(committees=committees, neighbors=neighbors)
            predicted = fixed.predict_splits(training, folds != np.arange(2)[:, None])
            held_out = predicted[folds, np.arange(80)]
            rmse = np.sqrt(np.mean((held_out - training.y) ** 2))
            assert surface.z[row][column] == pytest.approx(rmse)
            if (committees, neighbors) == surface.chosen:
                np.testing.assert_allclose(fit.held_out, held_out)
                assert rmse == pytest.approx(np.min(surface.z))


def test_saved_model_predictions_do_not_depend_on_the_batch():
    x, y = make_piecewise_linear_data()
    cubist = Cubist(committees=2, neighbors=5)
    model = loads(dumps(cubist.fit(make_training(x, y)).model), CubistModel)
    new_x = np.vstack([make_piecewise_linear_data(9, seed=1)[0], np.full(20, 1e300)])
    single_predictions = [model.predict(row[None])[0] for row in new_x]
    assert np.isfinite(single_predictions).all()
    np.testing.assert_array_equal(
        single_predictions, cubist.fit(make_training(x, y)).model.predict(new_x)
    )


@pytest.mark.parametrize(("committees", "neighbors"), [(1, 0), (5, 0), (1, 1), (5, 5), (3, 9)])
@pytest.mark.parametrize("bands", [2, 20], ids=["tied distances", "distinct distances"])
def test_onnx_form_matches_inside_and_outside_the_training_range(bands, committees, neighbors):
    x, y = make_piecewise_linear_data(bands=bands)
    model = Cubist(committees=committees, neighbors=neighbors).fit(make_training(x, y)).model
    new_x = make_piecewise_linear_data(bands=bands, seed=1)[0] * np.linspace(0.1, 4, 150)[:, None]
    # Training rows lie exactly on the rules' cuts.
    x = np.concatenate([x, new_x])
    np.testing.assert_allclose(run_as_onnx(model.to_onnx, x), model.predict(x), atol=1e-10)


def test_wrong_band_count_is_rejected():
    x, y = make_piecewise_linear_data()
    model = Cubist(committees=2, neighbors=5).fit(make_training(x, y)).model
    with pytest.raises(ValueError, match="expected 20 bands"):
        model.predict(x[:, :19])


@pytest.mark.parametrize("rows", [2, 3, 6])
def test_constant_input_gives_bounded_predictions(rows):
    x, y = make_piecewise_linear_data(rows, 2)
    constant_target_predictions = (
        Cubist().fit(make_training(x, np.full(rows, 0.1))).model.predict(x)
    )
    np.testing.assert_allclose(constant_target_predictions, 0.1, rtol=1e-6)
    constant_spectra_predictions = (
        Cubist().fit(make_training(np.full_like(x, 0.1), y)).model.predict(x)
    )
    assert (
        (constant_spectra_predictions >= y.min() - 1e-6)
        & (constant_spectra_predictions <= y.max() + 1e-6)
    ).all()


@pytest.mark.parametrize(
    ("field", "corrupt"),
    [
        ("term_bands", lambda bands: bands + 20),
        ("condition_bands", lambda bands: bands - 20),
        ("condition_starts", lambda starts: starts[::-1].copy()),
        ("committee_starts", lambda starts: starts * 2),
        ("cuts", lambda cuts: cuts[:-1]),
        ("lowest", lambda lowest: lowest * np.nan),
    ],
)
def test_inconsistent_rule_arrays_are_rejected(field, corrupt):
    rules = (
        Cubist(committees=2, neighbors=0)
        .fit(make_training(*make_piecewise_linear_data()))
        .model.rules
    )
    with pytest.raises(ValidationError, match="inconsistent"):
        type(rules)(**dict(rules) | {field: corrupt(getattr(rules, field))})


def test_more_neighbors_than_samples_are_rejected():
    with pytest.raises(InputError, match=r"9.*6 samples"):
        Cubist(neighbors=9).check(6, 100)


def test_the_fitting_process_is_replaced_when_it_has_leaked_or_died(monkeypatch):
    cubist = Cubist(committees=1, neighbors=0)
    training = make_training(*make_piecewise_linear_data())
    expected, runner = dumps(cubist.fit(training).model), child_process._get_runner(os.getpid())
    runner.stop()
    cubist.fit(training)
    runner.child.kill()
    runner.child.wait()
    assert dumps(cubist.fit(training).model) == expected
    child = runner.child
    monkeypatch.setattr(child_process, "MAX_LEAKED_BYTES", 0)
    assert dumps(cubist.fit(training).model) == expected
    assert child.poll() is not None
