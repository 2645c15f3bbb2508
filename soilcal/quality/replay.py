"""Paired comparison of two versions' predictions for the same stored spectra."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
import scipy
from pydantic import BaseModel, Field, computed_field

from soilcal.core.agreement import SIGNIFICANCE, Agreement, evaluate_agreement
from soilcal.core.dataset import Dataset
from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats, Mask
from soilcal.core.replicates import Replicates
from soilcal.core.results import STATUSES
from soilcal.core.spectra import Spectra
from soilcal.core.units import find_property, get_conversion_factor, is_same_method
from soilcal.model.calibration import Calibration
from soilcal.model.description import TargetDescription
from soilcal.model.estimates import CAUTION, Estimate
from soilcal.quality.exclusions import (
    ExcludedSamples,
    ExclusionCause,
    apply_exclusions,
    find_repeat_scans,
    hash_ids,
)
from soilcal.quality.leakage import CalibrationSamples
from soilcal.quality.version_test import COVERAGE

MIN_PAIRS = 5
MAX_LISTED_IDS = 100
ESTIMATE_FIELDS = ("value", "lower", "upper")
# The prefixes of the two versions' columns.
CHALLENGER, AGAINST = "", "against_"


class VersionOutcome(BaseModel):
    statuses: dict[str, int] = Field(description="Status counts over all replayed samples.")
    agreement: Agreement = Field(description="The checks, on the paired samples.")


class PairedComparison(BaseModel):
    unit: str | None
    pairs: int = Field(description="Samples with a laboratory value, and a value from both.")
    left_out: dict[ExclusionCause, ExcludedSamples] = Field(
        description="Excluded samples by cause, with the first 100 ids."
    )
    challenger: VersionOutcome
    against: VersionOutcome | None = Field(description="Null if that version lacks the property.")
    mean_change: float | None = Field(description="Mean of the challenger minus `against`.")
    p_value: float | None = Field(description="From a paired t test of squared errors.")
    better: Literal["challenger", "against"] | None = Field(description="Null unless p < 0.05.")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def message(self) -> str:
        if self.against is None:
            return "Only the challenger predicts this property."
        if self.pairs < MIN_PAIRS:
            return f"Too few independent samples have a laboratory value to compare: {self.pairs}."
        prefix = f"Judged on {self.pairs} samples"
        if self.better is None:
            return f"{prefix}, neither version is clearly better."
        direction = "better" if self.better == "challenger" else "worse"
        return f"{prefix}, the challenger is {direction} (p = {self.p_value:.2g})."


class ReplayedVersion:
    """One of the two versions in a replay, with the index of its calibration samples."""

    def __init__(self, calibration: Calibration, datasets: Sequence[Dataset] = ()) -> None:
        self.calibration, self.calibration_samples = (
            calibration,
            CalibrationSamples(calibration, datasets),
        )
        self.targets = calibration.description.targets

    def estimate_targets(
        self, spectra: Spectra, replicates: Replicates | None
    ) -> dict[str, Estimate]:
        """Return each target's estimate, or an empty dict if the version cannot read this axis."""
        try:
            estimates = self.calibration.estimate(spectra, COVERAGE, False, replicates).targets
        except InputError:
            return {}
        for name in self.calibration.description.get_refutations():
            estimates[name].status = np.maximum(estimates[name].status, CAUTION)
        return estimates


class TargetMatch(NamedTuple):
    name: str
    factor: float


def find_matching_target(
    name: str, target: TargetDescription, candidates: Mapping[str, TargetDescription]
) -> TargetMatch | None:
    """Find the same property in `candidates`, with the factor that converts to `target`'s unit."""
    match_name = find_property(name, candidates)
    if match_name is None or not is_same_method(target.method, candidates[match_name].method):
        return None
    return TargetMatch(
        match_name, get_conversion_factor(name, candidates[match_name].unit, target.unit)
    )


def replay_samples(
    challenger: ReplayedVersion,
    against: ReplayedVersion,
    samples: Dataset,
    replicates: Replicates | None = None,
) -> pl.DataFrame:
    """Predict `samples` with both versions.

    Returns:
        One row per challenger target and sample, with all values in the challenger's units.
    """
    ids, spectra, frames = samples.ids, samples.spectra, []
    challenger_estimates, against_estimates = (
        version.estimate_targets(spectra, replicates) for version in (challenger, against)
    )
    for name, target in challenger.targets.items():
        observed, is_above_limit = _get_lab_values(samples, name, target)
        is_calibration_sample = challenger.calibration_samples.match_samples(
            name, ids, spectra, observed
        )
        match = find_matching_target(name, target, against.targets)
        if match:
            is_calibration_sample |= against.calibration_samples.match_samples(
                match.name, ids, spectra, observed / match.factor
            )
        columns: dict[str, object] = {"sample_id": ids, "property": name, "unit": target.unit or ""}
        columns |= {
            "laboratory": observed,
            "above_limit": is_above_limit,
            "calibrated_on": is_calibration_sample,
        }
        columns |= _build_estimate_columns(CHALLENGER, challenger_estimates.get(name), 1, len(ids))
        against_estimate = match and against_estimates.get(match.name)
        columns |= _build_estimate_columns(
            AGAINST, against_estimate, match.factor if match else 1, len(ids)
        )
        frames.append(pl.DataFrame(columns))
    return pl.concat(frames)


def _get_lab_values(samples: Dataset, name: str, target: TargetDescription) -> tuple[Floats, Mask]:
    column_name = find_property(name, samples.numbers)
    if column_name is None or not is_same_method(
        target.method, samples.numbers[column_name].method
    ):
        return np.full(len(samples.ids), np.nan), np.zeros(len(samples.ids), bool)
    column = samples.numbers[column_name].to_unit(name, target.unit)
    return column.values, column.above_limit_mask


def _build_estimate_columns(
    prefix: str, estimate: Estimate | None, factor: float, row_count: int
) -> dict[str, object]:
    columns: dict[str, object] = dict.fromkeys(ESTIMATE_FIELDS, np.full(row_count, np.nan))
    columns["status"] = ["invalid"] * row_count
    if estimate:
        columns = {field: getattr(estimate, field) * factor for field in ESTIMATE_FIELDS}
        columns["status"] = [STATUSES[status] for status in estimate.status]
    return {prefix + field: column for field, column in columns.items()}


def compare_versions(
    table: pl.DataFrame,
    challenger: Mapping[str, TargetDescription],
    against: Mapping[str, TargetDescription],
) -> dict[str, PairedComparison]:
    """Compare the versions on each target of `challenger`.

    `table` is the output of `replay_samples`, with an added `check_soil` column.
    """
    comparisons = {}
    for name, target in challenger.items():
        validation_errors = {CHALLENGER: (target.validation.rmse, target.validation.samples)}
        if match := find_matching_target(name, target, against):
            validation = against[match.name].validation
            validation_errors[AGAINST] = validation.rmse * match.factor, validation.samples
        comparisons[name] = _compare_target(
            table.filter(pl.col("property") == name), target, validation_errors
        )
    return comparisons


def _compare_target(
    table: pl.DataFrame,
    target: TargetDescription,
    validation_errors: Mapping[str, tuple[float, int]],
) -> PairedComparison:
    observed = table["laboratory"].to_numpy()
    values = np.array([table[f"{prefix}value"].to_numpy() for prefix in validation_errors])
    has_value = ~np.isnan(values).any(axis=0)
    included, left_out = apply_exclusions(
        "replay",
        observed,
        target.range,
        lambda rows: table["sample_id"][rows[:MAX_LISTED_IDS]].to_list(),
        partial(find_repeat_scans, hash_ids(table["sample_id"]), observed),
        has_value=has_value,
        is_check_soil=table["check_soil"].to_numpy(),
        is_above_limit=table["above_limit"].to_numpy(),
        is_calibration_sample=table["calibrated_on"].to_numpy(),
    )

    def evaluate_version(prefix: str, rmse: float, sample_count: int) -> Agreement:
        value, lower, upper = (
            table[prefix + field].to_numpy()[included] for field in ESTIMATE_FIELDS
        )
        return evaluate_agreement(observed[included], value, lower, upper, rmse, sample_count)

    outcomes = {
        prefix: VersionOutcome(
            statuses=dict(table[f"{prefix}status"].value_counts().sort(pl.first()).rows()),
            agreement=evaluate_version(prefix, *validation_error),
        )
        for prefix, validation_error in validation_errors.items()
    }
    changes = values[0, has_value] - values[-1, has_value]
    is_paired = AGAINST in validation_errors and has_value.any()
    squared_errors = (values[:, included] - observed[included]) ** 2
    p_value = _compute_paired_p_value(gains := squared_errors[-1] - squared_errors[0])
    is_significant = p_value is not None and p_value < SIGNIFICANCE
    return PairedComparison(
        unit=target.unit,
        pairs=int(included.sum()),
        left_out=left_out,
        challenger=outcomes[CHALLENGER],
        against=outcomes.get(AGAINST),
        mean_change=float(changes.mean()) if is_paired else None,
        p_value=p_value,
        better=None if not is_significant else "challenger" if gains.mean() > 0 else "against",
    )


def _compute_paired_p_value(gains: Floats) -> float | None:
    if len(gains) < MIN_PAIRS or not np.ptp(gains):
        return None
    t_statistic = abs(gains.mean()) / gains.std(ddof=1) * math.sqrt(len(gains))
    return float(2 * scipy.special.stdtr(len(gains) - 1, -t_statistic))
