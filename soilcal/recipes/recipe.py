"""A recipe: the stages of a calibration, as data."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from soilcal.core.numerics.arrays import Floats
from soilcal.methods.method import Method
from soilcal.methods.outliers import AnyOutlierRule
from soilcal.methods.preprocessing import Steps
from soilcal.methods.regression import AnyRegressor
from soilcal.methods.regression.pls.regressor import Plsr
from soilcal.methods.regression.regressor import JointRegressor
from soilcal.methods.selection import AnySelector
from soilcal.methods.transforms import AnyTransform, Log, Sqrt
from soilcal.methods.validation.scheme import Scheme

SKEWNESS_THRESHOLD = 0.75


def coerce_to_list(value: Any) -> Any:
    return [value] if isinstance(value, dict) else [] if value is None else value


TransformChoice = Literal["log", "sqrt", "auto"] | AnyTransform | None
OutlierRules = Annotated[
    list[AnyOutlierRule],
    Field(max_length=5),
    BeforeValidator(
        coerce_to_list, json_schema_input_type=AnyOutlierRule | list[AnyOutlierRule] | None
    ),
]


class Recipe(Method):
    """The stages of a calibration. Data are scaled or converted only if a stage says so."""

    preprocess: Steps = []
    transform: TransformChoice = None
    """The transform of the target. `auto` takes the square root if the target is skewed."""
    outliers: OutlierRules = []
    select: AnySelector | None = None
    regress: AnyRegressor = Plsr()

    @property
    def members(self) -> list[Recipe]:
        return [self]

    @property
    def is_joint(self) -> bool:
        """Whether one fit learns all targets."""
        return isinstance(self.regress, JointRegressor)

    def resolve_transform(self, y: Floats) -> Log | Sqrt | None:
        match self.transform:
            case "log":
                return Log()
            case "sqrt":
                return Sqrt()
            case "auto":
                is_skewed = np.mean((y - y.mean()) ** 3) > SKEWNESS_THRESHOLD * y.std() ** 3
                return Sqrt() if is_skewed and y.min() >= 0 else None
        return self.transform


class Ensemble(Method):
    """Several recipes, weighted by how well they predict held-out calibration samples."""

    members: list[Recipe] = Field(min_length=1, max_length=30)


def resolve_scheme(scheme: Scheme, recipes: Sequence[Recipe]) -> Scheme:
    """Return `scheme` with its defaults filled in from `recipes`."""
    is_joint = any(recipe.is_joint for recipe in recipes)
    return scheme.resolve_defaults(recipes[0].preprocess, is_joint)
