import numpy as np
import pytest

from benchmarks.harness.reference_data import load_r_problem, load_r_values, load_soils
from soilcal.core.numerics.pca import fit_pca
from soilcal.methods.regression.pcr.regressor import Pcr
from soilcal.methods.regression.regressor import Training

pytestmark = pytest.mark.filterwarnings("error")


def make_training(rows, bands, groups=None):
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(rows, bands)).cumsum(axis=1) + 50
    y = x[:, 0] - x[:, -1] + rng.normal(size=rows)
    return Training(x, y, np.arange(rows) if groups is None else groups, np.arange(bands) + 1.0, 1)


def cross_validate_by_svd(x, y, folds, components):
    predicted = np.empty((len(y), components))
    for fold in set(folds):
        is_training = folds != fold
        mean = x[is_training].mean(axis=0)
        u, s, vt = np.linalg.svd(x[is_training] - mean, full_matrices=False)
        slopes = u.T @ y[is_training] / np.where(s > 1e-9, s, np.inf)
        terms = (x[~is_training] - mean) @ vt.T * slopes
        predicted[~is_training] = y[is_training].mean() + terms.cumsum(axis=1)[:, :components]
    return predicted


@pytest.mark.parametrize(("rows", "bands"), [(2100, 12), (15, 90)])
def test_principal_components_match_the_svd(rows, bands):
    x = make_training(rows, bands).x
    mean, components, variances, total = fit_pca(x, 6)
    _, s, vt = np.linalg.svd(x - mean, full_matrices=False)
    signs = np.sign(vt[np.arange(6), np.abs(vt[:6]).argmax(axis=1)])
    np.testing.assert_allclose(components, vt[:6] * signs[:, None], atol=1e-10)
    np.testing.assert_allclose(variances, s[:6] ** 2 / (rows - 1))
    assert total == pytest.approx(x.var(axis=0, ddof=1).sum())


def test_principal_components_stop_at_the_rank():
    x = make_training(30, 3).x
    assert fit_pca(np.tile(x, 20), 10).components.shape == (3, 60)
    assert fit_pca(np.full((7, 4), 0.1), 2).components.shape == (0, 4)
    assert fit_pca(x[:1], 2).components.shape == (0, 3)


@pytest.mark.parametrize("components", [1, 10, 20])
def test_predictions_match_r(components):
    x, y, z = load_r_problem()
    training = Training(x, y, np.arange(len(y)), np.arange(700.0), seed=1)
    predicted = Pcr(components=components, folds=2).fit(training).model.predict(z)
    expected = np.array(load_r_values()["pcr"])[:, components - 1]
    np.testing.assert_allclose(predicted, expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("folds", [5, "loo"])
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(("rows", "bands"), [(40, 90), (230, 12), (14, 30), (20, 1)])
def test_subset_scores_match_refits(rows, bands, grouped, folds):
    training = make_training(rows, bands + 2, np.arange(rows) % (rows - 4) if grouped else None)
    scorer, subset = Pcr(folds=folds).engine(training), np.arange(1, bands + 1)
    held_out = scorer.cross_validate(subset)
    expected = cross_validate_by_svd(
        training.x[:, subset], training.y, scorer.folds, held_out.shape[1]
    )
    np.testing.assert_allclose(held_out, expected, atol=1e-7)
    rmse = np.sqrt(np.mean((expected - training.y[:, None]) ** 2, axis=0))
    assert scorer.score([subset]) == pytest.approx(rmse.min())


@pytest.mark.parametrize("kind", ["soil", "repeats", "outlier", "zero scores"])
def test_leave_one_out_is_accurate_on_ill_conditioned_spectra(kind):
    dataset = load_soils("limesoda_ssp58")
    x = dataset.spectra.to_signal("absorbance").values[:41, ::2].copy()
    y = dataset.numbers["SOC"].values[:41]
    if kind == "repeats":
        x = x[np.arange(41) % 8]
    if kind == "outlier":
        x[7, 50] += 3
    if kind == "zero scores":
        x = np.r_[np.diag(1.3 ** np.arange(20)), -np.diag(1.3 ** np.arange(20)), np.zeros((1, 20))]
    bands = np.arange(x.shape[1])
    held_out = (
        Pcr(folds="loo").engine(Training(x, y, np.arange(41), bands, 0)).cross_validate(bands)
    )
    np.testing.assert_allclose(held_out, cross_validate_by_svd(x, y, np.arange(41), 20), atol=1e-5)


@pytest.mark.parametrize("folds", [5, "loo"])
def test_constant_spectra_predict_the_mean(folds):
    training = make_training(12, 20)
    training.x[:] = 0.1
    predicted = Pcr(folds=folds).fit(training).model.predict(training.x)
    np.testing.assert_allclose(predicted, training.y.mean())


def test_the_bands_of_the_target_rank_first():
    training = make_training(200, 8)
    assert set(np.argsort(Pcr().engine(training).rank(np.arange(8)))[-2:]) == {0, 7}
