"""Agreement of a version's stored predictions with later laboratory values."""

import math
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy
from pydantic import BaseModel, Field, computed_field

from soilcal.core.agreement import SIGNIFICANCE, Check, Checks, Outcome, evaluate_agreement
from soilcal.core.metrics import Metrics, compute_metrics
from soilcal.core.numerics.arrays import Floats, Ints, Mask
from soilcal.model.description import TargetDescription
from soilcal.quality.control_charts import ACTION_SDS, WARNING_SDS
from soilcal.quality.exclusions import (
    ExcludedSamples,
    ExclusionCause,
    apply_exclusions,
    find_repeat_scans,
)
from soilcal.quality.value_pairs import ABOVE, PREDICTION_FIELDS

MAX_LISTED_IDS = 20


class PointOrigin(BaseModel):
    id: str
    batch: str | None
    run: str | None
    instrument: str | None
    client: str
    time: datetime = Field(description="When the batch or run was submitted.")


class ChartPoint(PointOrigin):
    observed: float
    predicted: float
    lower: float | None
    upper: float | None
    nominal: float = Field(description="The requested coverage of the interval.")

    @computed_field(description="Predicted minus observed.")  # type: ignore[prop-decorator]
    @property
    def error(self) -> float:
        return self.predicted - self.observed


class BiasTest(BaseModel):
    """Student's two-sided t test of the bias."""

    p_value: float
    significant: bool = Field(description="Whether `p_value` is below 0.05.")
    interval: tuple[float, float] = Field(description="The 95% confidence interval of the bias.")


class IntervalCoverage(BaseModel):
    samples: int
    nominal: float
    observed: float


class ControlLimits(BaseModel):
    """Limits on the absolute prediction error: two and three times the validation RMSE."""

    warning: float
    action: float


class TargetMonitoring(BaseModel):
    unit: str | None
    samples: int = Field(description="The number of evaluated samples, on all pages.")
    passed: bool | None = Field(description="As in a test. Null below 20 samples.")
    result: Outcome
    message: str
    checks: Checks
    left_out: dict[ExclusionCause, ExcludedSamples] = Field(
        description="Excluded samples by cause, with the latest 20 ids."
    )
    validation_rmse: float
    metrics: Metrics | None
    bias_test: BiasTest | None = Field(description="Null until there are two different errors.")
    coverage: IntervalCoverage | None
    control_limits: ControlLimits
    points: list[ChartPoint] = Field(description="A page of the samples, oldest first.")


class MonitoringSeries(NamedTuple):
    """One target's predictions and laboratory values, oldest first. Arrays are (values,)."""

    pairs: np.ndarray
    id_hashes: Ints
    nominal_coverage: Floats
    is_check_soil: Mask
    load_origins: Callable[[Ints], list[PointOrigin]]


def monitor_target(
    series: MonitoringSeries, target: TargetDescription, select_page: Callable[[Ints], Ints]
) -> TargetMonitoring:
    """Evaluate one target's series. `select_page` picks the row indices to return as points."""
    pairs, validation = series.pairs, target.validation
    included, left_out = apply_exclusions(
        "monitoring",
        pairs["observed"],
        target.range,
        lambda rows: [origin.id for origin in series.load_origins(rows[-MAX_LISTED_IDS:])],
        partial(find_repeat_scans, series.id_hashes, pairs["observed"]),
        has_value=~np.isnan(pairs["predicted"]),
        is_check_soil=series.is_check_soil,
        is_above_limit=pairs["side"] == ABOVE,
    )
    observed, predicted, lower, upper = (
        pairs[name][included] for name in ("observed", *PREDICTION_FIELDS)
    )
    agreement = evaluate_agreement(
        observed, predicted, lower, upper, validation.rmse, validation.samples
    )
    return TargetMonitoring(
        unit=target.unit,
        samples=agreement.samples,
        passed=agreement.passed if agreement.conclusive else None,
        result=agreement.result,
        message=agreement.message,
        checks=agreement.checks,
        left_out=left_out,
        validation_rmse=validation.rmse,
        metrics=compute_metrics(observed, predicted) if agreement.samples else None,
        bias_test=_compute_bias_test(
            agreement.checks.bias, agreement.checks.sep, agreement.samples
        ),
        coverage=_summarize_coverage(
            agreement.coverage, series.nominal_coverage[included][~np.isnan(lower + upper)]
        ),
        control_limits=ControlLimits(
            warning=WARNING_SDS * validation.rmse, action=ACTION_SDS * validation.rmse
        ),
        points=_build_chart_points(series, select_page(np.flatnonzero(included))),
    )


def _compute_bias_test(bias: Check, sep: Check, sample_count: int) -> BiasTest | None:
    if bias.value is None or bias.limit is None or not sep.value:
        return None
    t_statistic = abs(bias.value) / sep.value * math.sqrt(sample_count)
    p_value = float(2 * scipy.special.stdtr(sample_count - 1, -t_statistic))
    interval = bias.value - bias.limit, bias.value + bias.limit
    return BiasTest(p_value=p_value, significant=p_value < SIGNIFICANCE, interval=interval)


def _summarize_coverage(observed: float | None, nominal: Floats) -> IntervalCoverage | None:
    if observed is None:
        return None
    mean_nominal = round(nominal.mean(), 12)
    return IntervalCoverage(samples=len(nominal), nominal=mean_nominal, observed=observed)


def _build_chart_points(series: MonitoringSeries, rows: Ints) -> list[ChartPoint]:
    names = ["observed", *PREDICTION_FIELDS]
    columns = (
        series.load_origins(rows),
        series.pairs[rows][names].tolist(),
        series.nominal_coverage[rows],
    )
    return [
        ChartPoint(
            **vars(origin),
            **{
                name: None if value != value else value
                for name, value in zip(names, values, strict=True)
            },
            nominal=nominal,
        )
        for origin, values, nominal in zip(*columns, strict=True)
    ]
