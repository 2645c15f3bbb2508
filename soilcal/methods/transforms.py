"""Transforms of a skewed target. Predictions are the bounded inverse, with no bias correction."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats, Mask
from soilcal.methods.method import Method

# Caps inverse transforms, so that even an extreme prediction's squared error is finite.
DEFAULT_CEILING = 1e100
MAX_LISTED_SAMPLES = 10


class Transform(Method):
    # How far an inverse may exceed the highest calibration value, as a fraction of their range.
    ceiling_margin: ClassVar[float]

    @abstractmethod
    def inverse(self, z: Floats, ceiling: float = DEFAULT_CEILING) -> Floats: ...

    def compute_ceiling(self, z: Floats) -> float:
        """Return the prediction cap for transformed targets `z`; inverses amplify upward errors."""
        lowest, highest = self.inverse(np.array([np.nanmin(z), np.nanmax(z)]))
        return float(highest + self.ceiling_margin * (highest - lowest))


class Log(Transform):
    """Fit the natural logarithm of the target, for a property with a long upper tail."""

    ceiling_margin = 0.15
    method: Literal["log"] = "log"
    offset: float = Field(0, ge=0, le=1e9)
    """A constant added before the logarithm, in the target's unit. Zero values require one."""

    def forward(self, y: Floats) -> Floats:
        return np.log(y + self.offset)

    def inverse(self, z: Floats, ceiling: float = DEFAULT_CEILING) -> Floats:
        return np.exp(np.minimum(z, np.log(ceiling + self.offset))) - self.offset

    def validate_values(self, ids: Sequence[str], y: Floats) -> None:
        rule = f"The log transform needs values above {0 - self.offset:g}"
        _reject_values(
            ids, y, y + self.offset <= 0, rule, "Set a larger offset, or use no transform."
        )


class Sqrt(Transform):
    """Fit the square root of the target: milder than `log`, and zeros are allowed."""

    ceiling_margin = 2
    method: Literal["sqrt"] = "sqrt"

    def forward(self, y: Floats) -> Floats:
        return np.sqrt(y)

    def inverse(self, z: Floats, ceiling: float = DEFAULT_CEILING) -> Floats:
        """Square `z` but keep its sign, which preserves the order of predictions."""
        return np.copysign(np.minimum(np.abs(z), ceiling**0.5) ** 2, z)

    def validate_values(self, ids: Sequence[str], y: Floats) -> None:
        rule = "The sqrt transform needs values of 0 or more"
        _reject_values(ids, y, y < 0, rule, "Use log with an offset, or no transform.")


AnyTransform = Annotated[Log | Sqrt, Field(discriminator="method")]


def _reject_values(ids: Sequence[str], y: Floats, is_invalid: Mask, rule: str, hint: str) -> None:
    if len(rows := np.flatnonzero(is_invalid)):
        sample_list = ", ".join(f"{ids[row]} ({y[row]:g})" for row in rows[:MAX_LISTED_SAMPLES])
        suffix = (
            f" and {len(rows) - MAX_LISTED_SAMPLES} more" if len(rows) > MAX_LISTED_SAMPLES else ""
        )
        raise InputError("transform_impossible", f"{rule}, but got: {sample_list}{suffix}. {hint}")
