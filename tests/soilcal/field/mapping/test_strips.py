"""Maps of fields whose soil varies in strips."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal

from benchmarks.harness import simulated
from benchmarks.harness.simulated_fields import compute_true_carbon, create_map, make_passes
from soilcal.field.geometry.point_geometry import estimate_gap
from soilcal.field.mapping.covariance import MaternComponent, _NestedModel
from soilcal.field.mapping.kriging import KrigingModel

CASES = Path(__file__).with_name("cases")


def rotate_points(points, degrees):
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return points @ np.array([[cosine, sine], [-sine, cosine]])


def compute_strips(points):
    x, y = points.T
    waves = (
        0.35 * np.sin(x / 7.5 + y / 300),
        0.4 * np.sin(x / 13 + 1),
        0.3 * np.sin(x / 29 + y / 200),
    )
    return 2.6 + sum(waves)


def fit_field(compute_truth, coordinates, heading=0, seed=0):
    noise = np.random.default_rng(seed).normal(0, 0.05, len(coordinates))
    fixes = rotate_points(coordinates, heading)
    return KrigingModel.fit(fixes, compute_truth(coordinates) + noise, estimate_gap(fixes))


def simulate_narrow_strips(seed):
    """Return a function of position with independent levels in strips of 8 m."""
    levels = np.random.default_rng(seed).normal(2, 0.4, 100)
    return lambda points: levels[(points[:, 0] // 8).astype(int)]


def test_the_rasters_intervals_cover_strips_along_the_passes(admin):
    def make_form(name, **fields):
        files = {"file": (name, (CASES / name).read_bytes())}
        return {"files": files, "data": {"signal": "absorbance", **fields}}

    dataset = admin.request("POST", "/v1/datasets", **make_form("strips_library.csv")).json()["id"]
    simulated.calibrate_model(admin, dataset, "strips", recipe={"regress": {"method": "plsr"}})
    form = make_form("strips_run.csv", crs="EPSG:32632", model="strips")
    run = admin.wait_for_result(admin.request("POST", "/v1/veris/runs", **form).json())["run"]
    route = create_map(admin, f"/v1/veris/runs/{run}", cell_size=5)

    with rasterio.MemoryFile(admin.request("GET", f"{route}/raster").content).open() as raster:
        values, errors = raster.read()
        is_inside = ~np.isnan(values)
        centres = np.column_stack(raster.xy(*np.nonzero(is_inside))) - (500_000, 5_760_000)
    is_covered = abs(values[is_inside] - compute_strips(centres)) <= 1.645 * errors[is_inside]
    assert 0.85 <= is_covered.mean() <= 0.96


@pytest.mark.parametrize(("heading", "gap", "step"), [(0, 20, 5), (37, 30, 5), (118, 15, 1)])
def test_intervals_cover_strips_narrower_than_the_gap(heading, gap, step):
    points, coverages = np.random.default_rng(0).uniform(0, (450, 100), (1000, 2)), []
    for seed in range(10):
        compute_truth = simulate_narrow_strips(seed)
        kriging = fit_field(compute_truth, make_passes(450, 100, gap, step), heading, seed + 10)
        estimates, variances = kriging.predict(rotate_points(points, heading))
        half_widths = 1.645 * np.sqrt(variances + kriging.nugget)
        coverages.append(np.mean(abs(estimates - compute_truth(points)) <= half_widths))
    assert 0.85 <= np.mean(coverages) <= 0.96


def test_strips_that_cross_the_passes_are_followed_between_them():
    def compute_truth(points):
        return compute_strips(rotate_points(points, 50) * (2, 0))

    points = np.random.default_rng(0).uniform(20, 180, (500, 2))
    estimates = fit_field(compute_truth, make_passes(300, 200, 30, 3)).predict(points)[0]
    assert np.std(estimates - compute_truth(points)) < 0.2 * np.std(compute_truth(points))


def test_a_field_without_strips_keeps_the_isotropic_model():
    [component] = fit_field(compute_true_carbon, make_passes()).covariance.components
    assert component.along_range == component.across_range


def test_a_pass_along_a_strip_counts_once_for_the_fields_mean():
    coordinates = make_passes(400, 200, 20, 5)
    kriging = fit_field(simulate_narrow_strips(0), coordinates)
    assert kriging.count_independent_errors(len(coordinates)) == pytest.approx(21, rel=0.3)


@pytest.fixture
def nested_model():
    rng = np.random.default_rng(0)
    coordinates, values = rng.uniform(0, 5, (1, 30, 2)), rng.normal(size=(1, 30))
    return coordinates[0], values[0], _NestedModel(coordinates, values, 1)


PARAMETERS = np.array([-0.4, 0.3, 0.6, 1.2, -0.8, 0.7, 0.3, -2])


def test_the_gradient_matches_finite_differences(nested_model):
    *_, model = nested_model
    expected = approx_fprime(PARAMETERS, lambda point: model._evaluate_loss(point, False)[0], 1e-7)
    assert model._evaluate_loss(PARAMETERS, True)[2] == pytest.approx(expected, abs=1e-4)


def test_the_loss_is_the_negative_log_density_of_contrasts(nested_model):
    coordinates, values, model = nested_model
    loss, sill, _ = model._evaluate_loss(PARAMETERS, False)
    weight, length, _, along, across, _, _, ratio = np.exp(PARAMETERS)
    terms = (
        MaternComponent(weight, 0.6, length, length),
        MaternComponent(1, 0.3, along, across, 0.7),
    )
    matrix = sum(term.compute_correlations(coordinates, coordinates) for term in terms)
    contrasts = np.diff(np.eye(30), axis=0)
    covariance = sill * contrasts @ (matrix + ratio * np.eye(30)) @ contrasts.T
    expected = -multivariate_normal(cov=covariance).logpdf(contrasts @ values)
    assert loss + 29 * (1 + np.log(2 * np.pi)) / 2 == pytest.approx(expected)
