"""The preprocessing transformers of `soilcal.sklearn`, against those of chemotools."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from chemotools import adaptation, baseline, derivative, feature_selection, physics, scale, scatter
from chemotools.smooth import SavitzkyGolayFilter
from sklearn.base import clone

from benchmarks.data import make_mixtures
from benchmarks.report import UNCHECKED, check_agreement, make_speedup_row, measure_call
from soilcal import sklearn as soil

SHAPES, QUICK_SHAPES = [(20, 200), (200, 1000), (3000, 2000)], [(20, 200)]
SECONDS_PER_ROW, MIN_REPETITIONS = 0.4, 3
WINDOW, TRIM_RANGE, WATER_RANGE = 11, (500, 2400), (1350, 1420)


@dataclass(frozen=True)
class Pair:
    """Two equivalent transformers. `align` converts the peer's output to soilcal's convention."""

    label: str
    transformer: object
    peer: object
    align: Callable | None = lambda values: values
    is_reflectance: bool = False


def _make_pairs(positions, sample_count):
    axis, band_count = {"wavelengths": positions}, len(positions)
    trimmed = np.flatnonzero((positions >= TRIM_RANGE[0]) & (positions <= TRIM_RANGE[1]))
    retained = np.flatnonzero((positions < WATER_RANGE[0]) | (positions > WATER_RANGE[1]))
    resampled = np.arange(np.ceil(positions[0] / 5), positions[-1] // 5 + 1) * 5

    def drop_edges(values):
        return values[:, WINDOW // 2 : -(WINDOW // 2)]

    return [
        Pair(
            "SNV",
            soil.SNV(),
            scatter.StandardNormalVariate(),
            lambda values: values * np.sqrt(1 - 1 / band_count),
        ),
        Pair("MSC", soil.MSC(), scatter.MultiplicativeScatterCorrection()),
        Pair(
            "SavitzkyGolay, smoothing",
            soil.SavitzkyGolay(window=WINDOW),
            SavitzkyGolayFilter(WINDOW, 2),
            drop_edges,
        ),
        Pair(
            "SavitzkyGolay, derivative",
            soil.SavitzkyGolay(window=WINDOW, derivative=1),
            derivative.SavitzkyGolay(WINDOW, 2, 1),
            drop_edges,
        ),
        Pair(
            "Derivative",
            soil.Derivative(order=2),
            derivative.SavitzkyGolay(3, 2, 2),
            lambda values: values[:, 1:-1],
        ),
        Pair("Detrend", soil.Detrend(), baseline.PolynomialCorrection(2)),
        Pair("Normalize, length", soil.Normalize(), scale.NormScaler(2)),
        Pair("Normalize, area", soil.Normalize(norm="area"), scale.NormScaler(1)),
        Pair("Normalize, maximum", soil.Normalize(norm="maximum"), scale.MinMaxScaler(False)),
        Pair("Normalize, range", soil.Normalize(norm="range"), scale.MinMaxScaler()),
        Pair(
            "Standardize",
            soil.Standardize(),
            scale.ParetoScaler(p=1.0),
            lambda values: values * np.sqrt(1 - 1 / sample_count),
        ),
        Pair(
            "Absorbance",
            soil.Absorbance(signal="reflectance"),
            physics.IntensityConversion("reflectance", "pseudoabsorbance"),
            is_reflectance=True,
        ),
        Pair(
            "Reflectance",
            soil.Reflectance(signal="absorbance"),
            physics.IntensityConversion("pseudoabsorbance", "reflectance"),
        ),
        Pair(
            "Trim",
            soil.Trim(start=TRIM_RANGE[0], end=TRIM_RANGE[1], **axis),
            feature_selection.RangeCut(int(trimmed[0]), int(trimmed[-1]) + 1),
        ),
        Pair(
            "Exclude",
            soil.Exclude([WATER_RANGE], **axis),
            feature_selection.IndexSelector(retained),
        ),
        Pair(
            "Resample",
            soil.Resample(5, **axis),
            _FixedAxisInterpolator(positions, resampled),
        ),
        # The rubber band subtracts the lower hull, so only the amount of work is equivalent.
        Pair(
            "ContinuumRemoval",
            soil.ContinuumRemoval(signal="reflectance"),
            baseline.RubberbandCorrection(),
            None,
            is_reflectance=True,
        ),
    ]


class _FixedAxisInterpolator(adaptation.XAxisInterpolator):
    """chemotools' linear interpolator, which takes the input's axis with each call."""

    def __init__(self, x_axis, common_x_axis):
        super().__init__(common_x_axis, method="linear")
        self.x_axis = x_axis

    def fit_transform(self, X):
        return self.fit(X).transform(X)

    def transform(self, X):
        return super().transform(X, x_axis=self.x_axis)


def _measure_alternately(calls, x):
    """Return the best time of each of `calls`. They alternate, so that load affects all alike."""
    times = []
    while len(times) < MIN_REPETITIONS or np.sum(times) < SECONDS_PER_ROW:
        times.append([measure_call(call, x)[0] for call in calls])
        if np.sum(times) > 5 * SECONDS_PER_ROW:
            break
    return np.min(times, axis=0)


def _compare_transformers(shapes, method_name, as_frame=False):
    for sample_count, band_count in shapes:
        absorbance = make_mixtures(sample_count, band_count).absorbance
        positions = 400 + np.arange(band_count) * 2100 / band_count
        for pair in _make_pairs(positions, sample_count):
            x = 10**-absorbance if pair.is_reflectance else absorbance
            if as_frame:
                x = pd.DataFrame(x, columns=[f"{position:g}" for position in positions])
            estimators = [clone(pair.transformer), clone(pair.peer)]
            actual, expected = (np.asarray(item.fit_transform(x)) for item in estimators)
            check = UNCHECKED
            if pair.align:
                check = check_agreement(actual, pair.align(expected), 1e-8, np.abs(actual).max())
            calls = [getattr(estimator, method_name) for estimator in estimators]
            seconds, peer_seconds = _measure_alternately(calls, x)
            label = f"{pair.label}, {method_name}, {sample_count:,} x {band_count:,}"
            label += ", pandas" if as_frame else ""
            yield make_speedup_row(label, seconds, "chemotools", peer_seconds, 1, check)


def measure_fit_transform(quick):
    return _compare_transformers(QUICK_SHAPES if quick else SHAPES, "fit_transform")


def measure_transform(quick):
    return _compare_transformers(QUICK_SHAPES if quick else SHAPES[::2], "transform")


def measure_frame_transform(quick):
    return _compare_transformers(QUICK_SHAPES if quick else SHAPES[1:2], "fit_transform", True)
