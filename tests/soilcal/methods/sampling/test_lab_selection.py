"""Greedy sample selection, compared with exhaustive search."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from soilcal.methods.sampling.lab_selection import (
    DISTANCE_CAP_PERCENTILE,
    extend_facility_location,
    extend_kennard_stone,
)


@pytest.fixture(params=range(3))
def points(request):
    """Candidate scores and labelled scores."""
    rng = np.random.default_rng(request.param)
    return rng.normal(size=(60, 3)), rng.normal(1, size=(10, 3))


def test_facility_location_minimizes_the_total_distance_at_each_step(points):
    scores, labelled = points
    distances, nearest = cdist(scores, scores), cdist(scores, labelled).min(axis=1)
    nearest = np.minimum(nearest, np.percentile(nearest, DISTANCE_CAP_PERCENTILE))
    for row in extend_facility_location(scores, labelled, 12):
        totals = np.minimum(nearest, distances).sum(axis=1)
        assert totals[row] == pytest.approx(totals.min())
        nearest = np.minimum(nearest, distances[row])


def test_kennard_stone_selects_the_farthest_sample_at_each_step(points):
    scores, labelled = points
    distances, nearest = cdist(scores, scores), cdist(scores, labelled).min(axis=1)
    for row in extend_kennard_stone(scores, labelled, 12):
        assert row == nearest.argmax()
        nearest = np.minimum(nearest, distances[row])
