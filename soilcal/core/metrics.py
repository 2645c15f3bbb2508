"""Accuracy metrics of predictions against reference values."""

import math
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from soilcal.core.numerics.arrays import Floats

HISTOGRAM_BINS = 30


class Metrics(BaseModel):
    """Accuracy metrics. One that is undefined, such as R² of a constant, is null."""

    samples: int
    rmse: float
    r2: float | None
    relative_rmse: float | None = Field(
        description="RMSE as a percentage of the mean reference value."
    )
    bias: float = Field(description="Mean of predicted minus observed values.")
    sep: float | None = Field(description="Standard deviation of the errors.")
    slope: float | None = Field(description="Slope of reference values regressed on predictions.")
    correlation: float | None
    concordance: float | None = Field(description="Lin's concordance correlation coefficient.")
    rpd: float | None = Field(description="SD of the reference values over RMSE.")
    rpd_category: str | None = Field(description="A above 2, B above 1.4, else C.")
    rpd_rating: str | None = Field(description="excellent from 3, good from 2, moderate from 1.5.")
    rpiq: float | None = Field(description="Interquartile range of the reference values over RMSE.")
    ssr_sst: float | None


class MetricDistribution(BaseModel):
    """The distribution of a metric over resamples."""

    mean: float
    sd: float
    p05: float
    median: float
    p95: float


class Resamples(BaseModel):
    count: int
    r2: MetricDistribution
    rmse: MetricDistribution
    rmse_change_percent: float | None = Field(
        None, description="Change in RMSE relative to a model of all bands."
    )
    r2_edges: list[float] = Field(description="The bin edges of a histogram of R².")
    r2_counts: list[int]


def _compute_ratio(numerator: float, denominator: float) -> float | None:
    return float(numerator / denominator) if denominator > 0 else None


def rate_rpd(rpd: float) -> Literal["excellent", "good", "moderate", "poor"]:
    return "excellent" if rpd >= 3 else "good" if rpd >= 2 else "moderate" if rpd >= 1.5 else "poor"


def compute_metrics(observed: Floats, predicted: Floats) -> Metrics:
    """Compute accuracy metrics from two arrays of shape (samples,)."""
    count = len(observed)
    errors = predicted - observed
    bias, mse = float(errors.mean()), float(np.mean(errors**2))
    rmse = math.sqrt(mse)
    variance = float(observed.var()) if np.ptp(observed) else 0.0
    covariance = float(np.mean((observed - observed.mean()) * (predicted - predicted.mean())))
    unexplained = _compute_ratio(mse, variance)
    rpd = _compute_ratio(observed.std(ddof=1), rmse) if count > 1 else None
    first_quartile, third_quartile = np.quantile(observed, [0.25, 0.75])
    return Metrics(
        samples=count,
        rmse=rmse,
        r2=None if unexplained is None else 1 - unexplained,
        relative_rmse=_compute_ratio(100 * rmse, observed.mean()),
        bias=bias,
        sep=float(errors.std(ddof=1)) if count > 1 else None,
        slope=_compute_ratio(covariance, predicted.var() if np.ptp(predicted) else 0),
        correlation=_compute_ratio(covariance, math.sqrt(variance * predicted.var())),
        concordance=_compute_ratio(2 * covariance, variance + predicted.var() + bias**2),
        rpd=rpd,
        rpd_category=None if rpd is None else "A" if rpd > 2 else "B" if rpd > 1.4 else "C",
        rpd_rating=None if rpd is None else rate_rpd(rpd),
        rpiq=_compute_ratio(third_quartile - first_quartile, rmse),
        ssr_sst=_compute_ratio(np.mean((predicted - observed.mean()) ** 2), variance),
    )


def summarize_resamples(
    r2: Floats, rmse: Floats, rmse_change_percent: float | None = None
) -> Resamples:
    r2 = r2[np.isfinite(r2)] if np.isfinite(r2).any() else np.zeros(1)
    counts, edges = np.histogram(r2.clip(min=max(-1, np.quantile(r2, 0.002))), HISTOGRAM_BINS)
    return Resamples(
        count=len(rmse),
        r2=_summarize_distribution(r2),
        rmse=_summarize_distribution(rmse),
        rmse_change_percent=rmse_change_percent,
        r2_edges=edges.tolist(),
        r2_counts=counts.tolist(),
    )


def _summarize_distribution(values: Floats) -> MetricDistribution:
    p05, median, p95 = np.quantile(values, [0.05, 0.5, 0.95])
    return MetricDistribution(mean=values.mean(), sd=values.std(), p05=p05, median=median, p95=p95)
