"""The predictions of a calibration for many spectra, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.core.results import STATUSES, Reason, Status

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor

OK, CAUTION, REJECTED, INVALID = range(len(STATUSES))
ROW_ARRAY_FIELDS = ("value", "lower", "upper", "unclipped", "status", "distances")


class Check(NamedTuple):
    """A rule that gives the rows that fail it a reason, and at least a status."""

    code: str
    status: Status
    is_failed: Any  # a boolean for one row, or a tensor for all rows


class OnnxEstimate(NamedTuple):
    """The ONNX form of an `Estimate`, before the values of rejected rows are cleared."""

    value: Tensor
    lower: Tensor
    upper: Tensor
    is_invalid: Tensor
    checks: list[Check]  # in the order in which `Estimate.add_reason` gets them


@dataclass
class Estimate:
    """The predictions of one target. Arrays have one entry per row; NaN is no value."""

    unit: str | None
    value: Floats
    lower: Floats
    upper: Floats
    unclipped: Floats
    status: Ints  # indices into `STATUSES`
    distances: Floats  # (rows, limits)
    limits: dict[str, float]
    reasons: dict[int, list[Reason]] = field(default_factory=dict)  # by row, if it has any

    @classmethod
    def concatenate(cls, chunks: Sequence[Self]) -> Self:
        parts = {name: [getattr(chunk, name) for chunk in chunks] for name in ROW_ARRAY_FIELDS}
        arrays = {name: np.concatenate(values) for name, values in parts.items()}
        offsets = accumulate((len(chunk.value) for chunk in chunks), initial=0)
        reasons = {
            offset + row: row_reasons
            for chunk, offset in zip(chunks, offsets, strict=False)
            for row, row_reasons in chunk.reasons.items()
        }
        return cls(unit=chunks[0].unit, limits=chunks[0].limits, reasons=reasons, **arrays)

    def add_reason(self, row: int, reason: Reason, min_severity: Status = "ok") -> None:
        """Add `reason` to `row`, and make its status at least as severe as `min_severity`.

        A reason that raises the status is listed first, as the main reason.
        """
        reasons, severity = self.reasons.setdefault(row, []), STATUSES.index(min_severity)
        reasons.insert(0 if severity > self.status[row] else len(reasons), reason)
        self.status[row] = max(self.status[row], severity)

    def clear_values(self, row: int) -> None:
        self.value[row] = self.lower[row] = self.upper[row] = self.unclipped[row] = np.nan

    def invalidate_row(self, row: int, reason: Reason) -> None:
        """Clear the values of `row`, mark it invalid, and replace its reasons with `reason`."""
        self.clear_values(row)
        self.reasons[row], self.status[row], self.distances[row] = [reason], INVALID, np.nan

    def to_dicts(self) -> list[dict[str, Any]]:
        """Return each row as a dict with the fields of `Prediction`."""
        columns = (
            [None if number != number else number for number in array.tolist()]
            for array in (self.value, self.lower, self.upper, self.unclipped)
        )
        rows = zip(*columns, self.status.tolist(), self.distances.tolist(), strict=True)
        limits, reasons = list(self.limits.items()), self.reasons
        return [
            {
                "value": value,
                "lower": lower,
                "upper": upper,
                "unit": self.unit,
                "status": STATUSES[status],
                "reasons": [vars(reason) for reason in reasons[row]] if row in reasons else [],
                "unclipped": unclipped,
                "domain": {
                    name: {"distance": distance, "limit": limit}
                    for (name, limit), distance in zip(limits, distances)  # noqa: B905  (slow)
                    if distance == distance
                },
            }
            for row, (value, lower, upper, unclipped, status, distances) in enumerate(rows)
        ]


@dataclass
class Estimates:
    """The predictions of all targets for the same rows."""

    targets: dict[str, Estimate]

    @property
    def status(self) -> Ints:
        """Each row's most severe status over the targets, as an index into `STATUSES`."""
        return np.maximum.reduce([estimate.status for estimate in self.targets.values()])

    def add_reason(self, row: int, reason: Reason, min_severity: Status = "ok") -> None:
        for estimate in self.targets.values():
            estimate.add_reason(row, reason, min_severity)

    def invalidate_row(self, row: int, reason: Reason) -> None:
        for estimate in self.targets.values():
            estimate.invalidate_row(row, reason)
