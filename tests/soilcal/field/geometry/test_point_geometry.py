import numpy as np
import pytest
from scipy.spatial import Delaunay

from benchmarks.harness.simulated_fields import make_passes
from soilcal.field.geometry.point_geometry import check_spread, estimate_gap, find_position_outliers
from tests.support.files import assert_input_error


@pytest.mark.parametrize(
    ("extra_points", "expected"),
    [
        ([(38_000, 0)], True),
        ([(2000, 0)] * 8, True),
        ([(150, 420)], True),
        ([(np.inf, np.inf)], True),
        (np.add(make_passes(40, 40), (450, 0)), False),
    ],
    ids=["far", "a burst", "lone", "off the projection", "a second plot"],
)
def test_position_outliers_are_flagged(extra_points, expected):
    is_outlier = find_position_outliers(np.vstack([make_passes(), extra_points]))
    assert is_outlier.tolist() == [False] * len(make_passes()) + [expected] * len(extra_points)


def test_a_single_track_is_rejected_as_collinear():
    along = np.arange(0.0, 400, 2)
    for across in (along / 2, np.random.default_rng(0).normal(0, 1, 200), abs(along - 200)):
        with assert_input_error("readings_on_a_line"):
            check_spread(np.column_stack([along, across]))


def test_two_passes_are_not_collinear():
    assert check_spread(make_passes(20, 400)) is None


@pytest.mark.parametrize(("gap", "step"), [(15, 3), (30, 1.2), (8, 8)])
def test_gap_estimate_from_patches_matches_full_triangulation(gap, step):
    coordinates = make_passes(1000, 1000, gap, step)
    coordinates += np.random.default_rng(0).normal(0, 0.3, coordinates.shape)
    vertices = coordinates[Delaunay(coordinates).simplices]
    longest_edges = np.linalg.norm(vertices - np.roll(vertices, 1, axis=1), axis=2).max(axis=1)
    assert estimate_gap(coordinates) == pytest.approx(np.quantile(longest_edges, 0.7), rel=0.03)
