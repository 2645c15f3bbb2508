"""Conversion of spectra to results, with reader errors, version flags and reporting rules."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import starmap
from typing import Any

import numpy as np

from soilcal.core.errors import InputError, LimitError
from soilcal.core.grid import Grid
from soilcal.core.replicates import Replicates
from soilcal.core.results import STATUSES, Reason
from soilcal.core.spectra import Spectra
from soilcal.formats.tables.metadata.details import MAX_INSTRUMENT_LENGTH
from soilcal.model.calibration import Calibration
from soilcal.model.estimates import INVALID, Estimate, Estimates
from soilcal.model.version_reasons import UNRELEASED_REASON, iterate_version_reasons
from soilcal.quality.reporting import ReportedValues, ReportingRule, apply_reporting_rules

# A `Result` as a plain dict: building the pydantic objects would cost more than predicting.
ResultDict = dict[str, Any]
MAX_INSTRUMENTS = 100


@dataclass(frozen=True)
class PredictionOptions:
    """The parameters of a prediction, and the labels and reporting rules of its results.

    Job specs store these fields by name.
    """

    coverage: float = 0.9
    extrapolate: bool = False
    model: str | None = None
    version: int | None = None
    instrument: str | None = None
    rules: Mapping[str, ReportingRule] = field(default_factory=dict, hash=False)
    unreleased: bool = False
    # `Description.get_refutations` with the tests that a server stores beside the calibration.
    # None: the calibration's own description has all its tests.
    refutations: Mapping[str, str] | None = field(default=None, hash=False)


def predict_results(
    calibration: Calibration,
    ids: Sequence[str],
    spectra: Spectra,
    options: PredictionOptions,
    faults: Sequence[Reason | None] = (),
) -> list[ResultDict]:
    """Return one result per row of `spectra` (samples, bands).

    Args:
        calibration: The model.
        ids: The sample id of each row.
        spectra: The spectra to predict.
        options: The coverage, labels and reporting rules.
        faults: The reader's error for each row, if any.

    Raises:
        InputError: If the grid lacks required bands or is too coarse.
    """
    estimates = calibration.estimate(spectra, options.coverage, options.extrapolate)
    return build_results(calibration, ids, estimates, options, faults)


def estimate_or_invalidate(
    calibration: Calibration,
    spectra: Spectra,
    options: PredictionOptions,
    replicates: Replicates | None = None,
) -> Estimates:
    """Estimate one file's rows. An incompatible grid invalidates these rows instead of raising."""
    try:
        calibration.check_grid(spectra.grid)
    except InputError as error:
        mean_spectrum = calibration.mean
        nan_values = np.full((len(spectra), len(mean_spectrum.grid)), np.nan)
        estimates = calibration.estimate(
            Spectra(values=nan_values, grid=mean_spectrum.grid, signal=mean_spectrum.signal)
        )
        for row in range(len(spectra)):
            estimates.invalidate_row(row, Reason(code=error.code, message=error.detail))
        return estimates
    return calibration.estimate(spectra, options.coverage, options.extrapolate, replicates)


def check_any_grid(parts: Iterable[tuple[Calibration, Grid]]) -> None:
    """Raise the first grid's `InputError` unless at least one grid is compatible with its model."""
    errors = []
    for calibration, grid in parts:
        try:
            return calibration.check_grid(grid)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def build_results(
    calibration: Calibration,
    ids: Sequence[str],
    estimates: Estimates,
    options: PredictionOptions,
    faults: Sequence[Reason | None] = (),
) -> list[ResultDict]:
    """Convert `estimates` to results. `faults` has the reader's error for each row, if any.

    For an invalid row, the fault replaces the model's reason, which is only its symptom.
    """
    for row, fault in enumerate(faults):
        if fault:
            for estimate in estimates.targets.values():
                (
                    estimate.invalidate_row
                    if estimate.status[row] == INVALID
                    else estimate.add_reason
                )(row, fault)
    flag_estimates(calibration, estimates, options)
    reported = apply_reporting_rules(calibration, estimates, options.rules)
    names = list(estimates.targets)
    columns = [_build_predictions(estimates.targets[name], reported[name]) for name in names]
    reasons = _merge_reasons(estimates)
    rows = zip(ids, estimates.status.tolist(), zip(*columns, strict=True), strict=True)
    return [
        {
            "id": sample_id,
            "status": STATUSES[status],
            "reasons": reasons.get(row, []),
            "predictions": dict(zip(names, predictions)),  # noqa: B905  (strict is slow)
            "model": options.model,
            "version": options.version,
            "instrument": options.instrument,
        }
        for row, (sample_id, status, predictions) in enumerate(rows)
    ]


def flag_estimates(
    calibration: Calibration, estimates: Estimates, options: PredictionOptions
) -> None:
    """Lower the status to `caution` if the version is unreleased, or a test refuted a target."""
    for name, reason in _iterate_version_reasons(calibration, options):
        estimate = estimates.targets[name]
        for row in range(len(estimate.status)):
            if all(existing.code != reason.code for existing in estimate.reasons.get(row, ())):
                estimate.add_reason(row, reason, "caution")


def make_version_warnings(calibration: Calibration, options: PredictionOptions) -> list[Reason]:
    """Return each reason of `flag_estimates` once, for outputs without statuses such as maps."""
    warnings = [
        Reason(code=reason.code, message=f"{name}: {reason.message}")
        for name, reason in _iterate_version_reasons(calibration, options)
        if reason is not UNRELEASED_REASON
    ]
    return [UNRELEASED_REASON, *warnings] if options.unreleased else warnings


def _iterate_version_reasons(
    calibration: Calibration, options: PredictionOptions
) -> Iterator[tuple[str, Reason]]:
    refutations = options.refutations
    if refutations is None:
        refutations = calibration.description.get_refutations()
    return iterate_version_reasons(calibration.predictors, options.unreleased, refutations)


def check_instruments(names: Collection[str | None]) -> None:
    if len(names) > MAX_INSTRUMENTS:
        detail = f"One request takes scans from up to {MAX_INSTRUMENTS} instruments. Split it."
        raise LimitError("too_many_instruments", detail)
    for name in names:
        if name and (len(name) > MAX_INSTRUMENT_LENGTH or not name.isprintable()):
            limit = f"at most {MAX_INSTRUMENT_LENGTH} printable characters"
            raise InputError("bad_instrument", f"instrument {name[:40]!r} must be {limit}.")


def _build_predictions(estimate: Estimate, reported: ReportedValues) -> list[ResultDict]:
    predictions = estimate.to_dicts()
    for prediction, value, lower, upper in zip(predictions, *reported, strict=True):
        prediction["reported"] = value
        prediction["reported_lower"], prediction["reported_upper"] = lower, upper
    return predictions


def _merge_reasons(estimates: Estimates) -> dict[int, list[ResultDict]]:
    """Return one reason per row and code, naming the targets unless it applies to all."""
    targets_by_message: dict[int, dict[str, dict[str, list[str]]]] = {}
    for name, estimate in estimates.targets.items():
        for row, reasons in estimate.reasons.items():
            for reason in reasons:
                messages = targets_by_message.setdefault(row, {}).setdefault(reason.code, {})
                # Distance messages differ only in their numbers, which `domain` reports.
                is_duplicate = messages and reason.code.endswith("_distance")
                message = next(iter(messages)) if is_duplicate else reason.message
                messages.setdefault(message, []).append(name)

    def prefix_targets(message: str, names: list[str]) -> str:
        return message if len(names) == len(estimates.targets) else f"{', '.join(names)}: {message}"

    return {
        row: [
            {"code": code, "message": " ".join(starmap(prefix_targets, messages.items()))}
            for code, messages in codes.items()
        ]
        for row, codes in targets_by_message.items()
    }
