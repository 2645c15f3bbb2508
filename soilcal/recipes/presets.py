"""The five published workflows, as ordinary recipes."""

from typing import Any, Literal

from pydantic import BaseModel

from soilcal.methods.validation import AnyScheme
from soilcal.recipes.recipe import Recipe

RecipeName = Literal[
    "auto", "regional-library", "continental-local", "field-multitask", "phosphorus-ga", "veris-pcr"
]


class Preset(BaseModel):
    description: str
    recipe: Recipe
    validation: AnyScheme


def _make_nm_step(method: str, **parameters: Any) -> dict[str, Any]:
    return {"method": method, "unit": "nm", **parameters}


_WORKFLOWS = {
    "regional-library": {
        "description": "A regional library: CARS picks the bands of a PLSR on derivative spectra.",
        "recipe": {
            "preprocess": [
                _make_nm_step("trim", start=400, end=2450),
                {"method": "savgol", "window_nm": 21, "order": 2, "derivative": 1},
                {"method": "snv"},
                _make_nm_step("resample", spacing=5),
            ],
            "select": {"method": "cars"},
            "regress": {"method": "plsr", "min_components": 2, "max_components": 30},
        },
        "validation": {"method": "kfold", "folds": 10},
    },
    "continental-local": {
        "description": "A very large library: local PLSR on the bands that a real-coded GA picks.",
        "recipe": {
            "preprocess": [
                {"method": "absorbance"},
                _make_nm_step("trim", start=500, end=2498),
                _make_nm_step("resample", spacing=2),
                _make_nm_step("exclude", windows=[[1052, 1148]]),
                {"method": "derivative", "order": 1},
            ],
            "transform": "log",
            "select": {"method": "ga", "coding": "real"},
            "regress": {
                "method": "local_plsr",
                "neighbors": [400],
                "inner_split": "holdout",
                "rule": "adjusted_r2_mean",
            },
        },
        "validation": {"method": "holdout", "split": "kennard_stone", "fraction": 0.7},
    },
    "field-multitask": {
        "description": "Field spectra: several properties at once, with shared and specific bands.",
        "recipe": {
            "preprocess": [
                _make_nm_step("trim", start=400, end=2400),
                _make_nm_step("resample", spacing=5),
                _make_nm_step("exclude", windows=[[1350, 1420], [1800, 1960]]),
                {"method": "savgol", "window": 7, "order": 2},
                {"method": "snv"},
                {"method": "derivative", "order": 1},
            ],
            "regress": {"method": "multitask"},
        },
        "validation": {"method": "holdout", "split": "kennard_stone", "fraction": 0.7},
    },
    "phosphorus-ga": {
        "description": "A weak signal in few samples: Leardi's GA picks the bands of a PLSR.",
        "recipe": {
            "preprocess": [
                _make_nm_step("trim", start=400, end=2400),
                {"method": "savgol", "window_nm": 15, "order": 3, "derivative": 1},
                {"method": "snv"},
            ],
            "outliers": {"method": "mahalanobis", "threshold": 3},
            "select": {
                "method": "ga",
                "coding": "leardi",
                "population": 30,
                "max_bands": 30,
                "mutation": 0.01,
                "runs": 100,
                "window": 3,
                "selections": 5,
            },
            "regress": {"method": "plsr", "max_components": 15, "folds": "loo"},
        },
        "validation": {"method": "kfold", "folds": 10},
    },
    "veris-pcr": {
        "description": "A Veris spectrometer: a GA picks the bands of a PCR.",
        "recipe": {
            "preprocess": [
                {"method": "absorbance"},
                _make_nm_step("trim", start=300, end=2500),
                {"method": "savgol", "window": 7, "order": 3},
                {"method": "msc"},
            ],
            "select": {
                "method": "ga",
                "generations": 250,
                "population": 30,
                "crossover": 0.7,
                "mutation": 0.3,
                "folds": "loo",
            },
            "regress": {"method": "pcr", "folds": "loo"},
        },
        "validation": {"method": "holdout", "split": "spxy", "fraction": 0.77},
    },
}

PRESETS = {name: Preset.model_validate(workflow) for name, workflow in _WORKFLOWS.items()}
