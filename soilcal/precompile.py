"""Fill numba's cache ahead of use, by running every method once: `python -m soilcal.precompile`."""

import numpy as np

from soilcal.core.dataset import Column, Dataset
from soilcal.core.spectra import Spectra
from soilcal.methods.method import get_method_classes
from soilcal.methods.preprocessing import AnyStep
from soilcal.methods.regression import AnyRegressor
from soilcal.methods.regression.local_pls.solver import LocalPlsSolver
from soilcal.methods.selection import AnySelector
from soilcal.methods.validation.holdout import Holdout
from soilcal.model.calibration import warm_up_kernels
from soilcal.model.description import Leaderboard
from soilcal.plans.comparison import ComparisonPlan
from soilcal.recipes.recipe import Recipe
from soilcal.recipes.specs import AnyRecipe, ComparisonSpec


def compare_on_noise(samples: int, bands: int, recipes: list[AnyRecipe]) -> Leaderboard:
    values = np.random.default_rng(0).uniform(0.2, 0.4, (samples, bands))
    dataset = Dataset(
        ids=[str(row) for row in range(samples)],
        spectra=Spectra.from_arrays(values, np.arange(bands) + 400, "reflectance"),
        numbers={"y": Column(values=values[:, 0].copy(), below_limit=np.zeros(samples, bool))},
    )
    spec = ComparisonSpec(targets=["y"], recipes=recipes, validation=Holdout(split="spxy"))
    return Leaderboard.model_validate_json(ComparisonPlan(spec, dataset, {}).run_locally())


def precompile_kernels() -> None:
    warm_up_kernels()
    steps = [
        step
        for step in get_method_classes(AnyStep)
        if not step.model_json_schema().get("required", [])
    ]
    recipes: list[AnyRecipe] = [
        *(Recipe(preprocess=[step.model_construct()]) for step in steps),
        *(Recipe(select=selector()) for selector in get_method_classes(AnySelector)),
        *(Recipe(regress=regressor()) for regressor in get_method_classes(AnyRegressor)),
    ]
    compare_on_noise(30, 24, recipes)
    # Compile the float32 kernels for large neighbourhoods and their float64 fallback.
    collinear = np.linspace(0, 1, 200 * 1000).reshape(200, 1000)
    LocalPlsSolver(collinear, collinear[:, 0] ** 2, 200).predict(
        collinear[:1], np.arange(200)[None], 2
    )


if __name__ == "__main__":
    precompile_kernels()
