"""The calibration that an adaptation starts from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from pydantic import TypeAdapter

from soilcal.adaptation.pairs import find_rows
from soilcal.core.dataset import Dataset
from soilcal.core.grid import Grid
from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.core.numerics.folds import subsample_indices
from soilcal.core.spectra import Spectra
from soilcal.core.units import find_property
from soilcal.fitting.assembly import MAX_MEAN_SPECTRUM_ROWS, compute_mean_spectrum
from soilcal.fitting.fit import Member
from soilcal.methods.sampling.groups import GroupBuilder, Groups
from soilcal.model.adjusted_ensemble import get_described_ensemble
from soilcal.model.calibration import Calibration, apply_corrections
from soilcal.model.description import Diagnostics, HeldOutSample, Scores
from soilcal.model.lineage import Ancestor
from soilcal.recipes.recipe import Ensemble, Recipe
from soilcal.recipes.specs import AnyRecipe, resolve_recipe


@dataclass(frozen=True)
class Parent:
    """A calibration to adapt, with its registry name and, if available, its training dataset."""

    calibration: Calibration
    name: Ancestor
    dataset: Dataset | None = None
    _groups: dict[str, Groups] = field(default_factory=dict, init=False)

    def was_trained_on(self, dataset: Dataset) -> bool:
        """Return whether `dataset` is the parent's training data. False for an adapted parent."""
        calibration, spectra = self.calibration, dataset.spectra
        if calibration.description.adaptation or spectra.grid != calibration.mean.grid:
            return False
        for target, description in calibration.description.targets.items():
            name = find_property(target, dataset.numbers)
            if not name or np.isfinite(dataset.numbers[name].values).sum() < description.samples:
                return False
        subset = spectra.select_rows(subsample_indices(len(spectra), MAX_MEAN_SPECTRUM_ROWS))
        mean = compute_mean_spectrum(self.align_spectra(subset), calibration.bounds)
        return np.allclose(mean, calibration.mean.values[0], rtol=1e-4, equal_nan=True)

    def align_spectra(self, spectra: Spectra) -> Spectra:
        """Convert `spectra` to the parent's signal and grid."""
        return spectra.to_signal(self.calibration.mean.signal).to_grid(self.calibration.mean.grid)

    def predict(self, target: str, spectra: Spectra) -> Floats:
        """Predict each row without the domain check; NaN for an unusable row."""
        ensemble = self.calibration.predictors[target].blend
        with np.errstate(all="ignore"):
            return ensemble.predict(self.calibration.prepare_inputs(spectra), {})[0]

    def is_in_domain(self, target: str, spectra: Spectra, limit_factor: float = 1) -> bool:
        """Return whether most aligned `spectra` are within `limit_factor` times the limits."""
        with np.errstate(all="ignore"):
            values = apply_corrections(spectra.values, self.calibration.corrections)
            distances = self.calibration.predictors[target].domain.compute_distances(values)
        return bool(np.mean(distances.max_ratio <= limit_factor) > 0.5)

    def resolve_recipe(self, grid: Grid, sample_count: int) -> Recipe | Ensemble:
        adapter = TypeAdapter[AnyRecipe](AnyRecipe)
        recipe = adapter.validate_python(self.calibration.description.recipe)
        return resolve_recipe(recipe, grid, sample_count)

    def get_interval_scores(self, target: str) -> Scores:
        """Return the validation scores of the predictions that the intervals were fitted to."""
        description = self.calibration.description.targets[target]
        return description.random_validation or description.validation

    def get_held_out_samples(self, target: str) -> dict[str, HeldOutSample]:
        diagnostics = self._diagnostics.targets[target]
        return {sample.id: sample for sample in diagnostics.random_held_out or diagnostics.held_out}

    def get_members(self, target: str) -> list[Member]:
        pipelines = get_described_ensemble(self.calibration.predictors[target].blend).pipelines
        descriptions = self.calibration.description.targets[target].members
        diagnostics = self._diagnostics.targets[target].members
        return [
            Member(
                recipe=Recipe.model_validate(member.recipe),
                grid=pipeline.chain.grid,
                selection=results.selection,
                regression=results.regression,
            )
            for pipeline, member, results in zip(pipelines, descriptions, diagnostics, strict=True)
        ]

    def get_training_spectra(self, grid: Grid) -> Spectra:
        """Return the training spectra on `grid`, with out-of-bounds values set to NaN."""
        assert self.dataset
        spectra = self.align_spectra(self.dataset.spectra)
        values = self.calibration.bounds.mask_outside(spectra.values)
        return spectra.model_copy(update={"values": values}).to_grid(grid)

    def get_training_values(self, target: str) -> tuple[Floats, Groups]:
        """Return the training values of `target` in the parent's unit, and their groups."""
        assert self.dataset
        description = self.calibration.description.targets[target]
        if target not in self._groups:
            grouping = GroupBuilder(self.dataset, description.grouped_by or False)
            self._groups[target] = grouping.build_groups(target)
        column = self.dataset.get_target(target).to_unit(target, description.unit)
        return column.values, self._groups[target]

    def find_training_rows(self, ids: Sequence[str]) -> Ints:
        """Return the row of each id in the training dataset, or -1."""
        assert self.dataset
        return find_rows(ids, self.dataset)

    @cached_property
    def _diagnostics(self) -> Diagnostics:
        return self.calibration.diagnostics
