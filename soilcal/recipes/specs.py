"""Specifications of a calibration and of a recipe comparison."""

import math
from itertools import product
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    model_validator,
)

from soilcal.core.grid import Grid
from soilcal.methods.method import Method
from soilcal.methods.preprocessing import Steps
from soilcal.methods.regression import AnyRegressor
from soilcal.methods.regression.pls.regressor import Plsr
from soilcal.methods.selection import AnySelector
from soilcal.methods.validation import AnyScheme
from soilcal.methods.validation.dataset import OnDataset
from soilcal.methods.validation.kfold import KFold
from soilcal.recipes.auto import build_auto_recipe
from soilcal.recipes.presets import PRESETS, RecipeName
from soilcal.recipes.recipe import Ensemble, OutlierRules, Recipe, TransformChoice

MAX_RECIPES = 200
MAX_COMPARISON_ROWS = 1000


def _get_recipe_tag(value: Any) -> str:
    if isinstance(value, str):
        return "name"
    has_members = "members" in value if isinstance(value, dict) else isinstance(value, Ensemble)
    return "ensemble" if has_members else "stages"


def _get_list_tag(value: Any) -> str:
    return "list" if isinstance(value, list) else "one"


def _deduplicate(names: list[str]) -> list[str]:
    return list(dict.fromkeys(names))


AnyRecipe = Annotated[
    Annotated[RecipeName, Tag("name")]
    | Annotated[Recipe, Tag("stages")]
    | Annotated[Ensemble, Tag("ensemble")],
    Discriminator(_get_recipe_tag),
]


def resolve_recipe(recipe: AnyRecipe, grid: Grid, samples: int) -> Recipe | Ensemble:
    """Expand `auto` or a preset name into a recipe. `samples` counts independent values."""
    if isinstance(recipe, str):
        return build_auto_recipe(grid, samples) if recipe == "auto" else PRESETS[recipe].recipe
    return recipe


def _get_default_scheme(recipe: AnyRecipe) -> AnyScheme:
    return PRESETS[recipe].validation if isinstance(recipe, str) and recipe in PRESETS else KFold()


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    targets: Annotated[list[str], Field(min_length=1, max_length=100), AfterValidator(_deduplicate)]
    """The numeric columns to predict."""
    group_by: str | Literal[False] | None = None
    """A column of groups that stay on one side of every split. Default: a column of sites, fields,
    farms, cores or profiles, if there is one. Use false for a model of the same sites only."""
    seed: int = Field(0, ge=0, le=2**53)

    @property
    def schemes(self) -> list[AnyScheme]:
        raise NotImplementedError

    @property
    def test_datasets(self) -> list[str]:
        return [scheme.dataset for scheme in self.schemes if isinstance(scheme, OnDataset)]


class CalibrationSpec(Spec):
    recipe: AnyRecipe = "auto"
    """`auto`, a preset name, a recipe, or an ensemble of recipes."""
    validation: AnyScheme | None = None
    """The validation scheme. Default: the preset's scheme, or ten random folds."""

    @property
    def schemes(self) -> list[AnyScheme]:
        return [self.validation or _get_default_scheme(self.recipe)]


class RecipeGrid(Method):
    """Every combination of the alternatives for each stage."""

    preprocess: list[Steps] = Field([[]], min_length=1, max_length=MAX_RECIPES)
    transform: list[TransformChoice] = Field([None], min_length=1, max_length=MAX_RECIPES)
    outliers: list[OutlierRules] = Field([[]], min_length=1, max_length=MAX_RECIPES)
    select: list[AnySelector | None] = Field([None], min_length=1, max_length=MAX_RECIPES)
    regress: list[AnyRegressor] = Field([Plsr()], min_length=1, max_length=MAX_RECIPES)

    @model_validator(mode="after")
    def _validate_size(self) -> Self:
        if (count := math.prod(len(alternatives) for _, alternatives in self)) > MAX_RECIPES:
            raise ValueError(f"the grid makes {count} recipes; the limit is {MAX_RECIPES}")
        return self

    def expand_recipes(self) -> list[AnyRecipe]:
        stages = dict(self)
        return [
            Recipe(**dict(zip(stages, combination, strict=True)))
            for combination in product(*stages.values())
        ]


class ComparisonSpec(Spec):
    recipes: Annotated[
        Annotated[list[AnyRecipe], Field(min_length=1, max_length=MAX_RECIPES), Tag("list")]
        | Annotated[RecipeGrid, Tag("one")],
        Discriminator(_get_list_tag),
    ]
    validation: (
        Annotated[
            Annotated[list[AnyScheme], Field(min_length=1, max_length=10), Tag("list")]
            | Annotated[AnyScheme, Tag("one")],
            Discriminator(_get_list_tag),
        ]
        | None
    ) = None
    """One validation scheme, or a list of schemes to compare. Default: ten random folds."""

    @model_validator(mode="after")
    def _validate_size(self) -> Self:
        if (
            count := len(self.expanded_recipes) * len(self.schemes) * len(self.targets)
        ) > MAX_COMPARISON_ROWS:
            raise ValueError(f"the comparison has {count} rows; the limit is {MAX_COMPARISON_ROWS}")
        return self

    @property
    def expanded_recipes(self) -> list[AnyRecipe]:
        return self.recipes if isinstance(self.recipes, list) else self.recipes.expand_recipes()

    @property
    def schemes(self) -> list[AnyScheme]:
        return (
            self.validation if isinstance(self.validation, list) else [self.validation or KFold()]
        )


def serialize_recipe(recipe: AnyRecipe) -> str | dict[str, Any]:
    return recipe if isinstance(recipe, str) else recipe.model_dump(mode="json")
