"""Test of a version on an independent dataset."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from pydantic import BaseModel, Field, computed_field

from soilcal.core.agreement import Agreement, Outcome, evaluate_agreement
from soilcal.core.dataset import Column, Dataset
from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats, Mask
from soilcal.core.units import find_property
from soilcal.formats.scans import format_names
from soilcal.methods.sampling.replicates import ReplicateDetector
from soilcal.model.calibration import Calibration
from soilcal.model.description import Description, TargetDescription
from soilcal.model.estimates import Estimate
from soilcal.quality.exclusions import ExcludedSamples, ExclusionCause, apply_exclusions
from soilcal.quality.leakage import CalibrationSamples, IndependenceCheck
from soilcal.quality.value_pairs import check_lab_method

COVERAGE = 0.9
MAX_POINTS = 1000
# The domain check rejects a few percent of ordinary soils. Above this fraction, the samples that
# have a value no longer represent the dataset.
MAX_NO_VALUE_FRACTION = 0.2
SCANS_ONLY_MESSAGE = (
    "The model file has no sample ids, so calibration samples were recognised by their scans "
    "only, and a new scan of one would not be."
)
UNCHECKED_MESSAGE = (
    "The model file cannot identify all its calibration samples, so the test samples may not be "
    "independent. Export the model with include_samples, or test it where it was made."
)


class ComparedSample(BaseModel):
    id: str
    observed: float
    predicted: float


class PropertyTest(Agreement):
    unit: str | None
    left_out: dict[ExclusionCause, ExcludedSamples] = Field(
        description="Excluded samples that have a laboratory value, by cause."
    )
    points: list[ComparedSample] = Field(description="Up to 1,000 of the evaluated samples.")
    independence: IndependenceCheck = Field(
        "checked", description="How completely calibration samples could be recognised."
    )


class VersionTest(BaseModel):
    passed: bool = Field(description="Every property in `targets` passed.")
    targets: dict[str, PropertyTest]
    untested: list[str] = Field(description="Properties of which the dataset has no values.")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def result(self) -> Outcome:
        """The outcome: `failed` if any property failed, else `inconclusive` unless all passed."""
        if any(target.result == "failed" for target in self.targets.values()):
            return "failed"
        return "passed" if self.passed else "inconclusive"

    def add_to_description(self, description: Description, label: str) -> None:
        """Record each target's metrics, without its samples, in its `tests` under `label`."""
        for name, target in self.targets.items():
            description.targets[name].tests[label] = Agreement.model_validate(dict(target))


def run_version_test(
    calibration: Calibration,
    dataset: Dataset,
    calibration_datasets: Sequence[Dataset] = (),
    check_soil_ids: Collection[str] = (),
    ancestor: Calibration | None = None,
) -> VersionTest:
    """Predict `dataset`, and evaluate each target against its laboratory values.

    Args:
        calibration: The version to test.
        dataset: The test samples.
        calibration_datasets: The version's datasets, so that its scans match under other ids too.
        check_soil_ids: Ids of check soils, which are excluded.
        ancestor: A version that it was adapted from, whose dataset is not available.

    Raises:
        InputError: If `dataset` has no comparable values of any target.
    """
    targets = calibration.description.targets
    references = get_reference_columns(targets, dataset)
    estimates = calibration.estimate(dataset.spectra, COVERAGE).targets
    calibration_samples = CalibrationSamples(calibration, calibration_datasets, ancestor)
    is_check_soil = np.array([sample_id in check_soil_ids for sample_id in dataset.ids])
    target_tests = {
        name: _test_target(
            name,
            target,
            dataset,
            references[name],
            estimates[name],
            calibration_samples,
            is_check_soil,
        )
        for name, target in targets.items()
        if name in references
    }
    return VersionTest(
        passed=all(target_test.passed for target_test in target_tests.values()),
        targets=target_tests,
        untested=[name for name in targets if name not in target_tests],
    )


def get_reference_columns(
    targets: Mapping[str, TargetDescription], dataset: Dataset
) -> dict[str, Column]:
    """Return the dataset's laboratory values of `targets`, converted to the targets' units.

    Raises:
        InputError: If there are none, or their unit or laboratory method conflicts.
    """
    columns = {}
    for name, target in targets.items():
        if find_property(name, dataset.numbers):
            column = dataset.get_target(name).to_unit(name, target.unit)
            check_lab_method(name, target.method, column.method)
            if not np.isnan(column.values).all():
                columns[name] = column
    if not columns:
        raise InputError(
            "no_shared_property",
            f"The version predicts {format_names(targets)}, and the dataset has values of "
            f"{format_names(dataset.properties) or 'nothing'}. "
            "Choose a dataset with values of the version's targets.",
        )
    return columns


def _find_repeated_soils(dataset: Dataset, values: Floats) -> Mask:
    """Mask all but the first row of each soil, if soils average at least 1.5 rows.

    Below that, equal values are treated as chance ties.
    """
    measured_rows = np.flatnonzero(~np.isnan(values))
    soils = ReplicateDetector(dataset).assign_soils(values)
    first_rows = measured_rows[np.unique(soils[measured_rows], return_index=True)[1]]
    is_repeat = np.full(len(values), len(measured_rows) >= 1.5 * len(first_rows))
    is_repeat[first_rows] = False
    return is_repeat


def _test_target(
    name: str,
    target: TargetDescription,
    dataset: Dataset,
    column: Column,
    estimate: Estimate,
    calibration_samples: CalibrationSamples,
    is_check_soil: Mask,
) -> PropertyTest:
    ids, observed = dataset.ids, column.values
    included, left_out = apply_exclusions(
        "test",
        observed,
        target.range,
        lambda rows: [ids[row] for row in rows],
        lambda _: _find_repeated_soils(dataset, observed),
        has_value=~np.isnan(estimate.value),
        is_check_soil=is_check_soil,
        is_above_limit=column.above_limit_mask,
        is_calibration_sample=calibration_samples.match_samples(
            name, ids, dataset.spectra, observed
        ),
    )
    arrays = (
        array[included] for array in (observed, estimate.value, estimate.lower, estimate.upper)
    )
    lab_values, predicted, lower, upper = arrays
    independence = calibration_samples.get_independence_check(name)
    reason = _get_inconclusive_reason(int(included.sum()), left_out, independence)
    agreement = evaluate_agreement(
        lab_values,
        predicted,
        lower,
        upper,
        target.validation.rmse,
        target.validation.samples,
        reason,
    )
    if agreement.passed and independence == "scans_only":
        agreement.message += f" {SCANS_ONLY_MESSAGE}"
    rows = np.flatnonzero(included)
    points = [
        ComparedSample(id=ids[row], observed=observed[row], predicted=estimate.value[row])
        for row in rows[:: len(rows) // (MAX_POINTS + 1) + 1]
    ]
    return PropertyTest(
        **dict(agreement),
        unit=target.unit,
        left_out=left_out,
        points=points,
        independence=independence,
    )


def _get_inconclusive_reason(
    included_count: int,
    left_out: Mapping[ExclusionCause, ExcludedSamples],
    independence: IndependenceCheck,
) -> str | None:
    no_value_count = left_out["no_value"].count if "no_value" in left_out else 0
    total_count = included_count + no_value_count
    if no_value_count > MAX_NO_VALUE_FRACTION * total_count:
        return (
            f"The version gave no value for {no_value_count} of {total_count} samples, and a pass "
            f"allows {MAX_NO_VALUE_FRACTION:.0%}."
        )
    return UNCHECKED_MESSAGE if independence == "unchecked" else None
