"""A dataset's principal components and outliers."""

import numpy as np
import pytest
from sklearn.decomposition import PCA

import soilcal
from benchmarks.harness.simulated import WAVELENGTHS, make_soil_table

FRAME = make_soil_table()
SNV = [{"method": "snv"}]


@pytest.fixture(scope="module")
def dataset():
    """Return soils where S003 has an extra peak, S005 a missing band, and S007 extreme SOC."""
    values, carbon = FRAME[:, 3:].to_numpy().copy(), FRAME["SOC"].to_numpy().copy()
    values[3, 10:14] += 0.2
    values[5, 20], carbon[7] = np.nan, 40
    table = {"sample_id": FRAME["sample_id"], "SOC": carbon}
    return soilcal.read(values, "absorbance", wavelengths=WAVELENGTHS, table=table)


def test_pca_of_preprocessed_spectra_matches_scikit_learn(dataset):
    x = np.delete(dataset.spectra, 5, axis=0)
    x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, ddof=1, keepdims=True)
    expected = PCA(3).fit(x)
    scores, loadings, variances = dataset.compute_pca(3, preprocess=SNV)
    np.testing.assert_allclose(scores.drop_nulls()[:, 1:], expected.transform(x), atol=1e-8)
    np.testing.assert_allclose(loadings[:, 1:], expected.components_.T, atol=1e-8)
    np.testing.assert_allclose(variances["explained"], expected.explained_variance_ratio_)


def test_unusable_spectrum_has_null_scores(dataset):
    assert dataset.compute_pca(2).scores.row(5) == ("S005", None, None)


@pytest.mark.parametrize("components", [0, 0.95])
def test_invalid_component_count_is_rejected(dataset, components):
    with pytest.raises(soilcal.InputError, match=f"components .* got {components}"):
        dataset.compute_pca(components)


def test_default_rule_lists_the_spectral_outlier_and_the_unusable_spectrum(dataset):
    assert dataset.find_outliers()["sample_id"].to_list() == ["S003", "S005"]


def test_outliers_equal_those_that_a_calibration_excludes(dataset):
    rules = [{"method": "boxplot", "properties": ["SOC"]}, {"method": "mahalanobis"}]
    recipe = {"preprocess": SNV, "outliers": rules}
    model = soilcal.calibrate(dataset, "SOC", recipe, progress=False)
    expected = {sample.id: sample.reason for sample in model.description.targets["SOC"].left_out}
    assert dict(dataset.find_outliers(rules, preprocess=SNV).rows()) == expected
    assert "S007" in expected
