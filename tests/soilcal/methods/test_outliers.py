import numpy as np
from scipy.spatial.distance import cdist

from soilcal.methods.outliers import Boxplot, Mahalanobis


def test_h_is_the_squared_mahalanobis_distance_per_component():
    x = np.random.default_rng(0).standard_t(3, size=(200, 4)) * [1, 10, 100, 0.1]
    h = cdist(x, x.mean(axis=0)[None], "mahalanobis", VI=np.linalg.inv(np.cov(x.T)))[:, 0] ** 2 / 4
    outliers = Mahalanobis().find_outliers(x, {})
    assert list(outliers) == np.flatnonzero(h > 3).tolist()
    assert f"H of {h.max():.2f} on 4 components" in outliers[h.argmax()]


def test_identical_or_few_spectra_have_no_outlier():
    assert Mahalanobis().find_outliers(np.full((20, 5), 0.1), {}) == {}
    assert Mahalanobis().find_outliers(np.eye(3), {}) == {}


def test_only_high_values_of_the_named_properties_are_removed():
    # The quartiles of N are 2 and 6, so its whisker ends at 12.
    references = {
        "N": np.array([-50, 1, 2, 3, 4, 5, 6, 12, 13, np.nan]),
        "K": np.r_[np.ones(9), 5],
        "P": np.full(10, np.nan),
        "unnamed": np.r_[1e6, np.arange(9)],
    }
    outliers = Boxplot(properties=["N", "K", "P"]).find_outliers(np.zeros((10, 2)), references)
    assert outliers == {8: "Its N of 13 is above the upper whisker, 12."}
