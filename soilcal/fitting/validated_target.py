"""One validated target: its predictor, its description and its diagnostics."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from soilcal.core.grid import convert_positions
from soilcal.core.numerics.arrays import Floats
from soilcal.fitting.fit import FittedTarget, Member
from soilcal.fitting.held_out import HeldOutPredictions
from soilcal.fitting.uncertainty import UncertaintyModel
from soilcal.methods.regression.linear import LinearModel
from soilcal.model.description import (
    Equation,
    HeldOutSample,
    ListedSample,
    MemberDescription,
    MemberDiagnostics,
    Scores,
    SuspectValue,
    TargetDescription,
    TargetDiagnostics,
    collect_member_notes,
)
from soilcal.model.pipeline import Pipeline
from soilcal.model.predictor import Predictor


@dataclass
class ValidatedTarget:
    """A fitted target with its validation, from which its predictor and description are built."""

    ids: Sequence[str]  # one per row
    fitted: FittedTarget
    uncertainty: UncertaintyModel
    validation: Scores
    # Set only if `validation` is not the random cross-validation in `uncertainty`.
    held_out: HeldOutPredictions | None = None
    random_validation: Scores | None = None
    known_site_validation: Scores | None = None
    tuning: Scores | None = None
    grouped_by: str | None = None
    selected_positions: Sequence[Floats] = ()  # the selected band positions in each random fold
    notes: Sequence[str] = ()

    @cached_property
    def predictor(self) -> Predictor:
        return self.uncertainty.build_predictor(self.description.verdict.has_skill)

    @cached_property
    def description(self) -> TargetDescription:
        fitted, uncertainty, ids = self.fitted, self.uncertainty, self.ids
        column, held_out = uncertainty.column, uncertainty.held_out
        rows, y, predicted = held_out.rows, held_out.observed, held_out.predicted
        pipelines = fitted.blend.pipelines
        members = zip(fitted.members, pipelines, fitted.blend.weights, strict=True)
        notes = [*collect_member_notes(fitted.members), *self.notes]
        return TargetDescription(
            unit=column.unit,
            method=column.method,
            samples=len(uncertainty.rows),
            range=(np.nanmin(column.values), np.nanmax(column.values)),
            grouped_by=self.grouped_by,
            validation=self.validation,
            random_validation=self.random_validation,
            known_site_validation=self.known_site_validation,
            tuning=self.tuning,
            bands=np.unique(np.concatenate([*map(self._get_band_positions, pipelines)])).tolist(),
            members=[_describe_member(*member) for member in members],
            highest_coverage=uncertainty.highest_coverage,
            intervals=uncertainty.compute_coverages(),
            left_out=[
                ListedSample(id=ids[row], reason=reason)
                for row, reason in zip(fitted.left_out, fitted.reasons, strict=True)
            ],
            suspect_values=[
                SuspectValue(id=ids[rows[index]], observed=y[index], predicted=predicted[index])
                for index in uncertainty.find_suspect_indices()
            ],
            notes=list(dict.fromkeys(notes)),
        )

    @property
    def diagnostics(self) -> TargetDiagnostics:
        selected = np.concatenate([[], *self.selected_positions])
        positions, counts = np.unique(selected, return_counts=True)
        members = zip(self.fitted.members, self.fitted.blend.pipelines, strict=True)
        random_samples = self._list_samples(self.uncertainty.held_out)
        return TargetDiagnostics(
            held_out=self._list_samples(self.held_out) if self.held_out else random_samples,
            random_held_out=random_samples if self.held_out else None,
            band_frequency=list(zip(positions, counts / len(self.selected_positions), strict=True)),
            members=[
                MemberDiagnostics(
                    axis_unit=member.grid.unit,
                    selection=member.selection,
                    regression=member.regression,
                    equation=_get_linear_equation(pipeline),
                )
                for member, pipeline in members
            ],
        )

    def _get_band_positions(self, pipeline: Pipeline) -> Floats:
        grid = pipeline.chain.grid
        return convert_positions(grid.positions, grid.unit, self.uncertainty.spectra.grid.unit)

    def _list_samples(self, held_out: HeldOutPredictions) -> list[HeldOutSample]:
        """Return one entry per sample, with the mean prediction if it was held out repeatedly."""
        rows, first_indices, sample_indices, counts = np.unique(
            held_out.rows, return_index=True, return_inverse=True, return_counts=True
        )
        predicted = np.bincount(sample_indices, held_out.predicted) / counts
        folds = held_out.folds[first_indices].tolist() if counts.max() == 1 else [None] * len(rows)
        samples = zip(rows, held_out.observed[first_indices], predicted, folds, strict=True)
        return [
            HeldOutSample(id=self.ids[row], observed=observed, predicted=value, fold=fold)
            for row, observed, value, fold in samples
        ]


def _describe_member(member: Member, pipeline: Pipeline, weight: float) -> MemberDescription:
    recipe = member.recipe.model_copy(update={"transform": pipeline.transform})
    return MemberDescription(
        weight=weight,
        recipe=recipe.model_dump(mode="json", exclude_none=True),
        chosen=(member.selection.chosen if member.selection else {}) | member.regression.chosen,
        bands=len(pipeline.chain.grid),
    )


def _get_linear_equation(pipeline: Pipeline) -> Equation | None:
    if not isinstance(model := pipeline.model, LinearModel):
        return None
    return Equation(
        bands=pipeline.chain.grid.positions.tolist(),
        coefficients=model.coefficients.tolist(),
        intercept=model.intercept,
    )
