"""Tests of predictions against laboratory values, relative to a version's validation error.

The bias, SEP and slope checks follow ISO 12099. Version tests, a calibration's test dataset and
monitoring all use them.
"""

import math
from typing import Literal

import numpy as np
import scipy
from pydantic import BaseModel, Field, computed_field

from soilcal.core.metrics import compute_metrics
from soilcal.core.numerics.arrays import Floats

SIGNIFICANCE = 0.05
MIN_AGREEMENT_SAMPLES = 20
# With hundreds of samples a harmless deviation is significant, so it must also be this large to
# fail: bias and SEP as multiples of the validation RMSE, as is customary in NIR work, and the slope
# as its distance from 1.
MATERIAL_BIAS, MATERIAL_SEP, MATERIAL_SLOPE = 0.6, 1.3, 0.2
# Predictions whose range is below this fraction of their magnitude are constant.
RELATIVE_TOLERANCE = 1e-12

Outcome = Literal["passed", "failed", "inconclusive"]


class Check(BaseModel):
    """One statistical check. All fields are null if the samples are too few or constant."""

    value: float | None = None
    limit: float | None = Field(
        default=None, description="The significance limit; for the slope, as a distance from 1."
    )
    passed: bool | None = Field(
        default=None, description="Whether it is within `limit`, at 5% significance."
    )
    material: bool | None = Field(
        default=None, description="Whether it is large enough to matter in practice."
    )


class Checks(BaseModel):
    bias: Check = Field(description="The mean of predicted minus reference values.")
    sep: Check = Field(description="The standard deviation of the prediction errors.")
    slope: Check = Field(description="The slope of reference values regressed on predictions.")

    def get_material_failures(self) -> list[str]:
        return [name for name, check in self if check.material and not check.passed]


class Agreement(BaseModel):
    samples: int
    rmse: float | None
    r2: float | None
    rpd: float | None
    validation_rmse: float = Field(
        description="The version's validation RMSE, the basis of the limits."
    )
    coverage: float | None = Field(
        description="The fraction of intervals that contain the reference value."
    )
    checks: Checks
    passed: bool = Field(description="Whether `result` is `passed`.")
    message: str

    @computed_field  # type: ignore[prop-decorator]
    @property
    def result(self) -> Outcome:
        """The outcome. `failed` requires 20 or more samples and a material failed check."""
        if self.passed:
            return "passed"
        has_failed = self.samples >= MIN_AGREEMENT_SAMPLES and self.checks.get_material_failures()
        return "failed" if has_failed else "inconclusive"

    @property
    def conclusive(self) -> bool:
        return self.result != "inconclusive"


def evaluate_agreement(
    reference: Floats,
    predicted: Floats,
    lower: Floats,
    upper: Floats,
    validation_rmse: float,
    validation_samples: int,
    inconclusive_reason: str | None = None,
) -> Agreement:
    """Test the bias, SEP and slope of predictions against reference values.

    Args:
        reference: Laboratory values, shape (samples,).
        predicted: Predictions, with the same shape and unit.
        lower: Lower interval bounds; NaN where there is no interval.
        upper: Upper interval bounds; NaN where there is no interval.
        validation_rmse: The version's validation error.
        validation_samples: The number of samples behind `validation_rmse`.
        inconclusive_reason: A sentence. If given, the result is `failed` or `inconclusive`.
    """
    errors = predicted - reference
    bias, sep = _check_bias_and_sep(errors, validation_rmse, validation_samples)
    checks = Checks(bias=bias, sep=sep, slope=_check_slope(reference, predicted))
    failures = checks.get_material_failures()
    is_covered = ((lower <= reference) & (reference <= upper))[~np.isnan(lower + upper)]
    metrics = compute_metrics(reference, predicted) if len(errors) else None
    return Agreement(
        samples=len(errors),
        **{name: metrics and getattr(metrics, name) for name in ("rmse", "r2", "rpd")},
        validation_rmse=validation_rmse,
        coverage=float(is_covered.mean()) if len(is_covered) else None,
        checks=checks,
        passed=len(errors) >= MIN_AGREEMENT_SAMPLES and not failures and not inconclusive_reason,
        message=_format_message(len(errors), checks, failures, inconclusive_reason),
    )


def _check_bias_and_sep(
    errors: Floats, validation_rmse: float, validation_samples: int
) -> tuple[Check, Check]:
    if (count := len(errors)) < 2:
        return Check(), Check()
    bias, sep = float(errors.mean()), float(errors.std(ddof=1))
    bias_limit = _compute_t_critical(count - 1) * sep / math.sqrt(count)
    sep_limit = validation_rmse * math.sqrt(
        scipy.special.fdtri(count - 1, max(validation_samples - 1, 1), 1 - SIGNIFICANCE)
    )
    return (
        _make_check(bias, abs(bias), bias_limit, MATERIAL_BIAS * validation_rmse),
        _make_check(sep, sep, sep_limit, MATERIAL_SEP * validation_rmse),
    )


def _check_slope(reference: Floats, predicted: Floats) -> Check:
    count = len(predicted)
    if count < 3 or np.ptp(predicted) <= RELATIVE_TOLERANCE * np.abs(predicted).max():
        return Check()
    x, y = predicted - predicted.mean(), reference - reference.mean()
    slope = float(x @ y / (x @ x))
    standard_error = math.sqrt(np.sum((y - slope * x) ** 2) / (count - 2) / (x @ x))
    return _make_check(
        slope, abs(slope - 1), _compute_t_critical(count - 2) * standard_error, MATERIAL_SLOPE
    )


def _compute_t_critical(degrees_of_freedom: int) -> float:
    return float(scipy.special.stdtrit(degrees_of_freedom, 1 - SIGNIFICANCE / 2))


def _make_check(value: float, deviation: float, limit: float, material_limit: float) -> Check:
    return Check(
        value=value, limit=limit, passed=deviation <= limit, material=deviation > material_limit
    )


def _format_message(
    count: int, checks: Checks, failures: list[str], inconclusive_reason: str | None
) -> str:
    if count < MIN_AGREEMENT_SAMPLES:
        message = f"Too few samples to judge: {count}, and a pass needs {MIN_AGREEMENT_SAMPLES}."
        return f"{message} {inconclusive_reason}" if inconclusive_reason else message
    templates = {"bias": "bias {:.3g} (limit ±{:.3g})", "sep": "SEP {:.3g} (limit {:.3g})"}
    templates["slope"] = "slope {:.2f} (limit 1 ± {:.2f})"
    exceeded = {
        name: templates[name].format(check.value, check.limit)
        for name, check in checks
        if check.passed is False
    }
    if failures:
        return f"Failed on {' and '.join(exceeded[name] for name in failures)}."
    if inconclusive_reason:
        return f"Inconclusive. {inconclusive_reason}"
    if exceeded:
        return f"Passed. Significant, but too small to matter: {' and '.join(exceeded.values())}."
    return "Passed: bias, SEP and slope are within their limits."
