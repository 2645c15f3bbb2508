"""The numeric reason codes of the ONNX file and the Open Inference Protocol."""

from collections.abc import Sequence

from soilcal.core.results import Reason
from soilcal.model.domain import DISTANCE_RULES, FEATURELESS_REASON, INVERTED_REASON
from soilcal.model.predictor import WIDE_INTERVAL_REASON
from soilcal.model.version_reasons import UNRELEASED_REASON

# A reason's number is its index, so new reasons are appended. The messages hold no sample's values.
MAIN_REASONS = [
    Reason(code="none", message=""),
    Reason(code="missing_value", message="A band that the model reads has no value."),
    Reason(
        code="impossible_value",
        message="A band's value is out of range. Check the scan and its signal.",
    ),
    Reason(
        code="unusable_spectrum",
        message="The spectrum cannot be preprocessed. Check whether it is flat.",
    ),
    INVERTED_REASON,
    FEATURELESS_REASON,
    *(
        Reason(code=f"{name}_distance", message=f"{rule.message}.")
        for name, rule in DISTANCE_RULES.items()
    ),
    Reason(
        code="outside_calibrated_range",
        message="The value is outside the calibrated range. Have the soil analysed.",
    ),
    Reason(
        code="clipped",
        message="The model gave an impossible value, which is clipped to the possible range.",
    ),
    Reason(
        code="above_upper_limit",
        message="The value may be above the laboratory's upper reporting limit in the "
        "calibration. Have the soil analysed.",
    ),
    Reason(
        code="instrument_differs",
        message="The scan's axis, resolution or baseline differs from the calibration's, so its "
        "interval is wider. Check the instrument, or adapt the model to it.",
    ),
    Reason(
        code="no_better_than_mean",
        message="In validation or a test, the model predicted this property no better than its "
        "mean.",
    ),
    Reason(
        code="coverage_unsupported",
        message="The value has no interval: the calibration has too few samples for this coverage.",
    ),
    WIDE_INTERVAL_REASON,
    UNRELEASED_REASON,
]
REASON_INDICES = {reason.code: index for index, reason in enumerate(MAIN_REASONS)}


def get_main_reason_index(codes: Sequence[str]) -> int:
    """Return the index in `MAIN_REASONS` of a prediction's first reason, which set its status.

    `codes` must be those of a single scan, without reader errors.
    """
    return REASON_INDICES[codes[0]] if codes else 0
