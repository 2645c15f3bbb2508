"""The default recipe: an ensemble of ordinary recipes, sized to the dataset."""

import math
from typing import Any

from soilcal.core.grid import Grid
from soilcal.recipes.recipe import Ensemble, Recipe

TARGET_BAND_COUNT = 400
# Shorter segments are not filtered, because a filter loses bands at each end.
MIN_BANDS_TO_FILTER = 30

GAUSSIAN_PROCESS = {"method": "gaussian_process"}
LOCAL_PLSR = {
    "method": "local_plsr",
    "distance": "correlation",
    "average": True,
    "min_components": 4,
}

# (derivative, SNV, regressor), chosen for diverse errors and not for individual accuracy.
MEMBERS: list[tuple[int, bool, dict[str, Any]]] = [
    (0, True, GAUSSIAN_PROCESS | {"components": 100, "regions": 1}),
    (0, True, GAUSSIAN_PROCESS | {"components": 40, "regions": 5, "penalty": 0.5}),
    (0, False, LOCAL_PLSR | {"neighbors": [150]}),
    (0, False, LOCAL_PLSR | {"neighbors": [80], "max_components": 28}),
    (0, False, {"method": "plsr"}),
    (1, False, GAUSSIAN_PROCESS),
    (1, False, LOCAL_PLSR | {"neighbors": [80]}),
    (1, True, GAUSSIAN_PROCESS | {"components": 40, "regions": 5, "penalty": 0.5}),
    (2, True, GAUSSIAN_PROCESS),
]
# For small datasets: an untuned Gaussian process on each distinct preprocessing.
SMALL_DATASET_MEMBERS = [
    (derivative, snv, {"method": "local_gaussian_process"})
    for derivative, snv in dict.fromkeys(member[:2] for member in MEMBERS)
]
MAX_SMALL_DATASET_SAMPLES = 30


def build_auto_recipe(grid: Grid, samples: float = math.inf) -> Ensemble:
    """Build the `auto` ensemble for `grid` and a count of independent `samples`."""
    members = SMALL_DATASET_MEMBERS if samples <= MAX_SMALL_DATASET_SAMPLES else MEMBERS
    recipes = [
        {"preprocess": _build_steps(grid, derivative, snv), "transform": "auto", "regress": regress}
        for derivative, snv, regress in members
    ]
    return Ensemble(members=[Recipe.model_validate(recipe) for recipe in recipes])


def _build_steps(grid: Grid, derivative: int, snv: bool) -> list[dict[str, Any]]:
    thinning = max(1, round(len(grid) / TARGET_BAND_COUNT))
    window = thinning * (8 if derivative == 2 else 4) | 1
    longest_segment = max(segment.stop - segment.start for segment in grid.segments)
    can_filter = longest_segment >= MIN_BANDS_TO_FILTER * thinning
    spacing = round(thinning * grid.spacing, 3)
    steps: list[tuple[bool, dict[str, Any]]] = [
        (True, {"method": "absorbance"}),
        (bool(grid.joins), {"method": "splice"}),
        (True, {"method": "trim_noise"}),
        (can_filter, {"method": "savgol", "window": window, "derivative": derivative}),
        (can_filter and thinning > 1, {"method": "resample", "spacing": spacing}),
        (snv and len(grid) > 2, {"method": "snv"}),
    ]
    return [step for enabled, step in steps if enabled]
