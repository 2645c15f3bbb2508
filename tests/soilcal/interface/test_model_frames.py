"""A model's diagnostics as frames."""

import numpy as np
import pytest
from polars.testing import assert_frame_equal
from sklearn.cross_decomposition import PLSRegression

import soilcal
from benchmarks.harness.simulated import make_soil_table

PLSR = {"method": "plsr", "components": 2}


@pytest.fixture(scope="module")
def dataset():
    return soilcal.read(make_soil_table(), "absorbance")


@pytest.fixture(scope="module")
def model(dataset):
    recipe = {"select": {"method": "cars", "runs": 10}, "regress": PLSR}
    return soilcal.calibrate(dataset, ["SOC", "clay"], recipe, progress=False)


@pytest.fixture(scope="module")
def ensemble(dataset):
    members = [{"regress": {"method": name}} for name in ("local_gaussian_process", "pcr")]
    return soilcal.calibrate(dataset, "SOC", {"members": members}, progress=False)


@pytest.fixture
def loaded_model(model, tmp_path):
    model.save(tmp_path / "model")
    return soilcal.load(tmp_path / "model")


def get_inputs(dataset, coefficients):
    return dataset.spectra[:, np.isin(dataset.wavelengths, coefficients["band"])]


def test_held_out_predictions_reproduce_the_validation_rmse(model):
    frame = model.held_out.filter(target="clay")
    rmse = np.sqrt(((frame["predicted"] - frame["observed"]) ** 2).mean())
    assert rmse == pytest.approx(model.description.targets["clay"].validation.rmse)


def test_held_out_rows_have_their_samples_values(dataset, model):
    actual = model.held_out.filter(target="SOC").select("sample_id", SOC="observed")
    assert_frame_equal(actual, dataset.table.select("sample_id", "SOC"))


def test_held_out_requires_samples(loaded_model):
    with pytest.raises(soilcal.InputError, match="include_samples=True"):
        _ = loaded_model.held_out


def test_coefficients_survive_saving_without_samples(model, loaded_model):
    assert_frame_equal(loaded_model.coefficients, model.coefficients)


def test_selected_bands_are_those_with_coefficients(model):
    selected = model.selected_bands.filter(selected=True).select("target", "band")
    assert_frame_equal(selected, model.coefficients.select("target", "band"))


def test_frequencies_are_those_of_the_report(model):
    frame = model.selected_bands.filter(target="SOC")
    rows = frame.filter(frame["frequency"] > 0).select("band", "frequency").rows()
    assert rows == model.calibration.diagnostics.targets["SOC"].band_frequency


def test_frequency_is_null_without_a_selector(dataset, ensemble):
    assert ensemble.selected_bands["frequency"].to_list() == [None] * len(dataset.wavelengths)


def test_coefficients_reproduce_the_predictions(dataset, model):
    frame = model.coefficients.filter(target="SOC")
    predicted = get_inputs(dataset, frame) @ frame["coefficient"].to_numpy() + frame["intercept"][0]
    np.testing.assert_allclose(predicted, model.predict(dataset, extrapolate=True)["SOC"])


def test_vip_matches_its_definition(dataset, model):
    frame = model.coefficients.filter(target="SOC")
    pls = PLSRegression(2, scale=False).fit(get_inputs(dataset, frame), dataset.table["SOC"])
    explained = (pls.x_scores_**2).sum(axis=0) * pls.y_loadings_[0] ** 2
    expected = np.sqrt(len(frame) * pls.x_weights_**2 @ explained / explained.sum())
    np.testing.assert_allclose(frame["vip"], expected, rtol=1e-6)


def test_only_linear_members_have_coefficients(ensemble):
    members = ensemble.description.targets["SOC"].members
    [(index, weight, vip)] = ensemble.coefficients.select("member", "weight", "vip").unique().rows()
    assert members[index].recipe["regress"]["method"] == "pcr"
    assert (weight, vip) == (members[index].weight, None)
