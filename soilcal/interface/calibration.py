"""The public functions `calibrate` and `compare`."""

from collections.abc import Sequence
from typing import Any, Literal

import polars as pl

from soilcal.core.dataset import Dataset
from soilcal.core.serialization import loads
from soilcal.interface.dataset import SoilDataset
from soilcal.interface.local_runner import run_plan
from soilcal.interface.model import SoilModel
from soilcal.model.calibration import Calibration
from soilcal.model.description import Leaderboard
from soilcal.plans.calibration import CalibrationPlan
from soilcal.plans.comparison import ComparisonPlan
from soilcal.recipes.specs import CalibrationSpec, ComparisonSpec

JsonObject = dict[str, Any]


def calibrate(
    dataset: SoilDataset,
    targets: str | Sequence[str],
    recipe: str | JsonObject = "auto",
    *,
    validation: JsonObject | SoilDataset | None = None,
    group_by: str | Literal[False] | None = None,
    seed: int = 0,
    name: str | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> SoilModel:
    """Validate a recipe and fit it on all samples. A server gives the same model for one seed.

    Args:
        dataset: Spectra with laboratory values, from `read`.
        targets: The name of each property to predict.
        recipe: "auto", a preset's name, or the stages as a dict, as in the HTTP API.
        validation: A validation scheme as a dict, or a separate test dataset. By default, the
            preset's scheme or else k-fold cross-validation.
        group_by: The column whose groups stay on one side of every split. None detects such a
            column automatically; False does not.
        seed: The seed of all random choices.
        name: The model's name. By default, the target names joined with hyphens.
        workers: The number of threads. By default, one per core.
        progress: Whether to show a progress bar.

    Returns:
        The fitted model, with its validation scores.

    Raises:
        InputError: If the recipe or validation cannot run on this dataset.
        pydantic.ValidationError: If `recipe` or another option is malformed.
    """
    spec_fields, test_datasets = _build_spec_fields(targets, validation, group_by, seed)
    spec = CalibrationSpec.model_validate(spec_fields | {"recipe": recipe})
    output = run_plan(CalibrationPlan(spec, dataset.data, test_datasets), workers, progress)
    return SoilModel.from_calibration(loads(output, Calibration), name)


def compare(
    dataset: SoilDataset,
    targets: str | Sequence[str],
    recipes: Sequence[str | JsonObject] | JsonObject,
    *,
    validation: JsonObject | SoilDataset | None = None,
    group_by: str | Literal[False] | None = None,
    seed: int = 0,
    workers: int | None = None,
    progress: bool = True,
) -> pl.DataFrame:
    """Validate several recipes on the same splits, and rank them by RMSE.

    Args:
        dataset: Spectra with laboratory values, from `read`.
        targets: The name of each property to predict.
        recipes: A list of recipes, or a grid: a dict with a list of options for each stage.
        validation: A validation scheme or test dataset, as in `calibrate`.
        group_by: The grouping column, as in `calibrate`.
        seed: The seed of all random choices.
        workers: The number of threads. By default, one per core.
        progress: Whether to show a progress bar.

    Returns:
        One row per target and recipe, sorted by target and rank. A recipe that failed has its
        message in the column `error`. `rmse_lower` and `rmse_upper` are a 95% bootstrap interval.

    Raises:
        InputError: If no recipe can run on this dataset.
        pydantic.ValidationError: If `recipes` or another option is malformed.
    """
    spec_fields, test_datasets = _build_spec_fields(targets, validation, group_by, seed)
    spec = ComparisonSpec.model_validate(spec_fields | {"recipes": recipes})
    output = run_plan(ComparisonPlan(spec, dataset.data, test_datasets), workers, progress)
    fields = {"row", "target", "preprocess", "select", "regress", "rank", "tied_with_best", "bands"}
    rows = (
        row.model_dump(include=fields)
        | (row.validation.model_dump(include={"rmse", "r2", "rpiq"}) if row.validation else {})
        | {"error": row.error and row.error.detail}
        | dict(zip(("rmse_lower", "rmse_upper"), row.rmse_interval or (None, None), strict=True))
        | {"scheme": row.validation and row.validation.scheme}
        for row in Leaderboard.model_validate_json(output).rows
    )
    return pl.DataFrame(rows, infer_schema_length=None).sort("target", "rank", nulls_last=True)


def _build_spec_fields(
    targets: str | Sequence[str],
    validation: JsonObject | SoilDataset | None,
    group_by: str | Literal[False] | None,
    seed: int,
) -> tuple[JsonObject, dict[str, Dataset]]:
    test_datasets = {}
    if isinstance(validation, SoilDataset):
        test_datasets["test"] = validation.data
        validation = {"method": "dataset", "dataset": "test"}
    names = [targets] if isinstance(targets, str) else list(targets)
    fields = {"targets": names, "validation": validation, "group_by": group_by, "seed": seed}
    return fields, test_datasets
