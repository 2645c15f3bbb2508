"""A model's diagnostics as data frames."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from soilcal.core.errors import InputError
from soilcal.model.calibration import Calibration
from soilcal.model.description import Description, MemberDiagnostics

HELD_OUT_SCHEMA = pl.Schema(
    {"target": str, "sample_id": str, "observed": float, "predicted": float, "fold": int}
)
BAND_SCHEMA = pl.Schema({"target": str, "band": float, "selected": bool, "frequency": float})
COEFFICIENT_SCHEMA = pl.Schema(
    {
        "target": str,
        "member": int,
        "weight": float,
        "band": float,
        "axis_unit": str,
        "coefficient": float,
        "intercept": float,
        "vip": float,
    }
)


class ModelFramesMixin:
    """The properties of `SoilModel` that return its diagnostics as frames."""

    calibration: Calibration

    @property
    def held_out(self) -> pl.DataFrame:
        """The validation's predictions: target, sample_id, observed, predicted and fold.

        A sample that was held out several times has its mean prediction, and a null fold.

        Raises:
            InputError: If the model was saved without `include_samples=True`.
        """
        require_samples(self.calibration.description)
        rows = [
            (name, sample.id, sample.observed, sample.predicted, sample.fold)
            for name, target in self.calibration.diagnostics.targets.items()
            for sample in target.held_out
        ]
        return pl.DataFrame(rows, HELD_OUT_SCHEMA, orient="row")

    @property
    def selected_bands(self) -> pl.DataFrame:
        """The bands that the model or any validation split selected, per target.

        `selected` is whether the final model reads the band. `frequency` is the fraction of splits
        that selected it, or null if no split has a selection.
        """
        rows = []
        for name, target in self.calibration.diagnostics.targets.items():
            frequencies = dict(target.band_frequency)
            final_bands = set(self.calibration.description.targets[name].bands)
            rows += [
                (name, band, band in final_bands, frequencies.get(band, 0) if frequencies else None)
                for band in sorted(final_bands | frequencies.keys())
            ]
        return pl.DataFrame(rows, BAND_SCHEMA, orient="row")

    @property
    def coefficients(self) -> pl.DataFrame:
        """One row per target, linear ensemble member and band. An adapted model has no rows.

        The preprocessed spectrum times `coefficient`, plus `intercept`, is the member's prediction
        on the transformed scale. `member` indexes `description.targets[target].members`, and
        `weight` is that member's weight. `vip` is null unless the regressor is PLSR.
        """
        rows = [
            (name, index, self.calibration.description.targets[name].members[index].weight, *row)
            for name, target in self.calibration.diagnostics.targets.items()
            for index, member in enumerate(target.members)
            for row in _iterate_coefficient_rows(member)
        ]
        return pl.DataFrame(rows, COEFFICIENT_SCHEMA, orient="row")


def require_samples(description: Description) -> None:
    if not description.includes_samples:
        raise InputError(
            "samples_not_included",
            "The model has no held-out predictions, because it was saved without its samples. "
            "Save or export it with include_samples=True.",
        )


def _iterate_coefficient_rows(member: MemberDiagnostics) -> Iterator[tuple[Any, ...]]:
    if equation := member.equation:
        vip_curves = (curve.y for curve in member.regression.curves if curve.y_label == "VIP")
        vips = next(vip_curves, [None] * len(equation.bands))
        for band, coefficient, vip in zip(equation.bands, equation.coefficients, vips, strict=True):
            yield band, member.axis_unit, coefficient, equation.intercept, vip
