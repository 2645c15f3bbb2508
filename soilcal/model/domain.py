"""The applicability domain: distances of a spectrum from the training spectra, and their limits."""

import math
from functools import cached_property, reduce
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from soilcal.core.band_map import BandMap
from soilcal.core.binning import bin_bands, compute_binned_absorbance, to_absorbance
from soilcal.core.grid import Grid, convert_positions
from soilcal.core.numerics.arrays import (
    Floats,
    Ints,
    Mask,
    Operand,
    elementwise_formula,
    find_finite_rows,
    kernel,
)
from soilcal.core.numerics.folds import assign_folds
from soilcal.core.results import Reason, Status
from soilcal.core.serialization import SerializableRecord
from soilcal.core.spectra import Signal, Spectra
from soilcal.model.estimates import Check
from soilcal.model.moisture import MoistureCheck
from soilcal.model.subspace import Subspace

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor

BIN_COUNT = 100
LIMIT_PERCENTILE = 99
# Few rows underestimate a percentile, so limits are multiplied by 1 + this / sqrt(rows).
SAMPLING_ALLOWANCE = 2.5
# In absorbance. A smaller distance is rounding error.
MIN_LIMIT = 1e-6
# A spectrum is featureless below this fraction of the weakest training spectrum's feature strength.
# The check applies only if that strength exceeds MIN_FEATURE_STRENGTH.
FEATURELESS_FRACTION, MIN_FEATURE_STRENGTH = 1 / 3, 0.1
MIN_FEATURE_BINS = 20


class DistanceRule(NamedTuple):
    """The message for an exceeded limit, and the multiples of the limit that widen and reject."""

    message: str
    widening_factor: float = 0.8
    rejection_factor: float = 2


DISTANCE_RULES = {
    "residual": DistanceRule("The spectrum has features that the calibration's spectra lack"),
    "score": DistanceRule("The spectrum is extreme beside the calibration's spectra"),
    "neighbor": DistanceRule("No calibration spectrum is like this one"),
    # Moisture below the detection limit already biases a prediction, so both factors are lower.
    "moisture": DistanceRule("The soil looks moist: dry it and scan again", 0.5, 1.2),
}
# Moisture explains the other distances and has a remedy, so it is listed first.
PRIMARY_DISTANCE = "moisture"
REJECTION_ADVICE = (
    " Check the scan. If it is sound, analyse the soil, or adapt the model to such scans."
)
INVERTED_REASON = Reason(
    code="inverted_spectrum",
    message="The spectrum rises where the calibration's fall. Check its signal.",
)
FEATURELESS_REASON = Reason(
    code="featureless_spectrum",
    message="The spectrum lacks the features that all calibration spectra have. Is it of a "
    "reference panel or an empty dish? Scan the soil again.",
)


class DomainDistances(NamedTuple):
    """The position of spectra relative to a domain. Each array has one entry per row."""

    scores: Floats
    distances: Floats
    max_ratio: Floats  # the largest ratio of a distance to its limit; NaN for an invalid row
    widening: Floats  # the largest ratio of a distance to its widening threshold, at least 1
    inverted: Mask  # negatively correlated with the mean calibration spectrum
    featureless: Mask


class Domain(SerializableRecord, record="Domain"):
    """The region of spectral space in which a target's intervals are valid."""

    binning: BandMap
    signal: Signal
    subspace: Subspace
    limits: Floats  # for the residual, score and neighbour distances
    moisture: MoistureCheck | None = None
    widens_early: bool = False  # otherwise intervals widen only past a limit

    def check(self) -> None:
        if self.limits.shape != (3,):
            raise ValueError(f"limits must have shape (3,); got {self.limits.shape}")

    @classmethod
    def fit(cls, spectra: Spectra, used_bands: Mask, groups: Ints, seed: int) -> Self:
        """Fit the subspace to `spectra`, with limits from 10-fold cross-validated distances."""
        binning = bin_bands(used_bands, BIN_COUNT)
        binned = compute_binned_absorbance(spectra.values, binning, spectra.signal)
        subspace = Subspace.fit(binned)
        folds = assign_folds(groups, 10, seed)
        n_components = max(1, len(subspace.components))
        held_out = [
            Subspace.fit(binned[folds != fold], n_components).project_rows(binned[folds == fold])[1]
            for fold in range(folds.max() + 1)
        ]
        limits = _compute_limits(np.concatenate(held_out))
        domain = cls(
            binning=binning, signal=spectra.signal, subspace=subspace, limits=limits,
            widens_early=True,
        )  # fmt: skip
        return domain.with_moisture_check(binned, spectra.grid, folds)

    def with_moisture_check(self, binned: Floats, grid: Grid, folds: Ints) -> Self:
        """Return a copy with a moisture check fitted to `binned` absorbance (rows, bins)."""
        nm = convert_positions(self.binning.apply(grid.positions[None])[0], grid.unit, "nm")
        moisture = MoistureCheck.fit(binned, nm, folds)
        return self.model_copy(update={"moisture": moisture})

    def expand_limits(self, values: Floats) -> Self:
        """Return a copy whose limits also cover `values`: in-domain rows not used in training."""
        distances = self.compute_distances(values).distances
        observed_limits = _compute_limits(distances[find_finite_rows(distances)])
        limits, moisture = np.maximum(self._all_limits, observed_limits), self.moisture
        if moisture:
            limits, moisture = limits[:-1], moisture.model_copy(update={"limit": float(limits[-1])})
        return self.model_copy(update={"limits": limits, "moisture": moisture})

    def compute_distances(self, values: Floats) -> DomainDistances:
        """Compute the distances of `values` (rows, bands) from the domain."""
        binned = compute_binned_absorbance(values, self.binning, self.signal)
        scores, distances = self.subspace.project_rows(binned)
        weights, offsets = self._linear_checks
        checks, limits = binned @ weights + offsets, self._all_limits
        results = _compare_with_limits(binned, distances, checks, limits, self._widening_thresholds)
        return DomainDistances(scores, *results)

    def to_onnx(self, values: Tensor) -> tuple[DomainDistances, list[Check]]:
        """Add the ONNX forms of `compute_distances` and `classify_row`."""
        binned = to_absorbance(self.binning.to_onnx(values), self.signal)
        scores, columns = self.subspace.to_onnx(binned)
        weights, offsets = self._linear_checks
        linear = binned @ weights + offsets
        inverted, featureless = _classify_shape(linear[:, 0], linear[:, 1], linear[:, 2])
        if self.moisture:
            columns.append(np.maximum(linear[:, 3], 0))
        distances = np.stack(columns, axis=1)
        ratios = [column / limit for column, limit in zip(columns, self._all_limits, strict=True)]
        widening = np.maximum((distances / self._widening_thresholds).max(axis=1), 1)
        max_ratio = reduce(np.maximum, ratios)  # Unlike ReduceMax, this keeps NaN.
        is_flat = _is_flat(binned.min(axis=1), binned.max(axis=1), len(weights))
        max_ratio = np.where(is_flat, np.nan, max_ratio)
        result = DomainDistances(scores, distances, max_ratio, widening, inverted, featureless)
        return result, self._build_checks(result)

    @cached_property
    def named_limits(self) -> dict[str, float]:
        return dict(zip(DISTANCE_RULES, self._all_limits.tolist(), strict=False))

    def classify_row(self, result: DomainDistances, row: int) -> tuple[Status, list[Reason]]:
        """Return the status of `row` and a reason for each limit that it exceeds."""
        reasons: list[Reason] = []
        rejected = False
        distances = zip(self.named_limits.items(), result.distances[row].tolist(), strict=True)
        for (name, limit), distance in distances:
            if distance > limit:
                summary, _, rejection_factor = DISTANCE_RULES[name]
                message = f"{summary} ({name} distance {distance:.3g}, limit {limit:.3g})."
                index = 0 if name == PRIMARY_DISTANCE else len(reasons)
                reasons.insert(index, Reason(code=f"{name}_distance", message=message))
                rejected |= distance > rejection_factor * limit
        if reasons and result.inverted[row]:
            return "rejected", [INVERTED_REASON]
        if result.featureless[row]:
            return "rejected", [FEATURELESS_REASON]
        if rejected and reasons[0].code != "moisture_distance":
            reasons[-1].message += REJECTION_ADVICE
        return "rejected" if rejected else "caution" if reasons else "ok", reasons

    def _build_checks(self, result: DomainDistances) -> list[Check]:
        names, exceeds_limit = list(self.named_limits), result.distances > self._all_limits
        factors = [DISTANCE_RULES[name].rejection_factor for name in names]
        is_rejected = (result.distances > self._all_limits * factors).any(axis=1)
        checks = [
            Check(INVERTED_REASON.code, "rejected", result.inverted & exceeds_limit.any(axis=1)),
            Check(FEATURELESS_REASON.code, "rejected", result.featureless),
        ]
        for name in sorted(names, key=lambda name: name != PRIMARY_DISTANCE):
            code, is_exceeded = f"{name}_distance", exceeds_limit[:, names.index(name)]
            checks.append(Check(code, "rejected", is_exceeded & is_rejected))
            checks.append(Check(code, "caution", is_exceeded))
        return checks

    @cached_property
    def _all_limits(self) -> Floats:
        return np.append(self.limits, [self.moisture.limit] if self.moisture else [])

    @cached_property
    def _widening_thresholds(self) -> Floats:
        factors = [DISTANCE_RULES[name].widening_factor for name in self.named_limits]
        return self._all_limits * (factors if self.widens_early else 1)

    @cached_property
    def _linear_checks(self) -> tuple[Floats, Floats]:
        """The weights (bins, 4) and offsets of four linear functions of binned absorbance.

        They give the covariance with the mean spectrum, the feature strength minus and plus its
        threshold, and the excess depth of the water band.
        """
        mean, moisture = self.subspace.mean, self.moisture
        feature_weights, threshold = self._fit_feature_strength()
        water_weights, water_offset = (moisture.weights, moisture.offset) if moisture else (mean, 0)
        weights = [mean - mean.mean(), feature_weights, feature_weights, water_weights]
        return np.column_stack(weights), np.array([0, -threshold, threshold, water_offset])

    def _fit_feature_strength(self) -> tuple[Floats, float]:
        """Return weights that project a row on the detrended mean spectrum, and their threshold."""
        mean = self.subspace.mean
        if len(mean) < MIN_FEATURE_BINS:
            return mean, -np.inf
        x = np.linspace(-1, 1, len(mean))
        detrended_mean = mean - np.polyval(np.polyfit(x, mean, 2), x)
        weights = detrended_mean / (detrended_mean @ detrended_mean + MIN_LIMIT**2)
        min_strength = (self.subspace.reconstruct_spectra() @ weights).min()
        is_checked = min_strength > MIN_FEATURE_STRENGTH
        return weights, FEATURELESS_FRACTION * min_strength if is_checked else -np.inf


@kernel
def _compare_with_limits(
    binned: Floats, pca_distances: Floats, checks: Floats, limits: Floats, thresholds: Floats
) -> tuple[Floats, Floats, Floats, Mask, Mask]:
    distances = np.empty((len(checks), len(limits)))
    max_ratio, widening = np.zeros(len(checks)), np.ones(len(checks))
    for row in range(len(checks)):
        for index in range(len(limits)):
            distance = pca_distances[row, index] if index < 3 else np.maximum(checks[row, 3], 0)
            distances[row, index] = distance
            max_ratio[row] = np.maximum(max_ratio[row], distance / limits[index])
            widening[row] = np.maximum(widening[row], distance / thresholds[index])
    inverted, featureless = _classify_shape(checks[:, 0], checks[:, 1], checks[:, 2])
    for row in range(len(binned)):
        if _is_flat(binned[row].min(), binned[row].max(), binned.shape[1]):
            max_ratio[row], featureless[row] = np.nan, True
    return distances, max_ratio, widening, inverted, featureless


@elementwise_formula
def _is_flat(minimum: Operand, maximum: Operand, bin_count: int) -> Operand:
    """Return whether a spectrum is constant. Preprocessing would amplify its rounding errors."""
    return (maximum - minimum < MIN_LIMIT) & (bin_count >= MIN_FEATURE_BINS)


@elementwise_formula
def _classify_shape(
    covariance: Floats, strength_minus_threshold: Floats, strength_plus_threshold: Floats
) -> tuple[Mask, Mask]:
    """Return the masks of the inverted and of the featureless rows."""
    featureless = strength_minus_threshold < 0
    # A panel can correlate negatively by chance; an inverted soil has negative feature strength.
    return (covariance < 0) & (~featureless | (strength_plus_threshold < 0)), featureless


def _compute_allowance(row_count: int) -> float:
    return 1 + SAMPLING_ALLOWANCE / math.sqrt(row_count)


def _compute_limits(distances: Floats) -> Floats:
    limits = np.percentile(distances, LIMIT_PERCENTILE, axis=0) * _compute_allowance(len(distances))
    return limits.clip(MIN_LIMIT)
