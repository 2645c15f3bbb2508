"""A refit with generalised least-squares weighting (Martens and others 2003)."""

from typing import Literal

import numpy as np
from pydantic import Field

from soilcal.adaptation.base import AdaptationData, AdaptedModel, Adapter
from soilcal.adaptation.new_scans import NewScans
from soilcal.core.numerics.arrays import Floats, Mask
from soilcal.core.spectra import Spectra
from soilcal.fitting.fit import fit_recipe
from soilcal.methods.preprocessing.step import Operation
from soilcal.model.calibration import apply_corrections
from soilcal.model.pipeline import Pipeline, WeightedEnsemble
from soilcal.model.standardisation import Standardisation

MAX_DIRECTIONS = 40
RANK_TOLERANCE = 1e-9


class WeightedRefit(Adapter):
    """A refit of the parent's recipe on its dataset and the new scans, down-weighting the
    directions in which paired scans differ. Requires the parent's dataset."""

    method: Literal["weighted_refit"] = "weighted_refit"
    damping: float = Field(20, ge=0, le=1e6)
    """Shrinks a direction with a fraction f of the differences' variance by √(1 + damping × f)."""

    def adapt(self, model: AdaptedModel, data: AdaptationData, rows: Mask) -> AdaptedModel:
        parent, scans = data.parent, data.scans
        spectra, added_mask = scans.dataset.spectra, rows & np.isfinite(data.values)
        y, groups = parent.get_training_values(data.target)
        parent_rows = parent.find_training_rows(scans.dataset.ids)
        test_rows = parent_rows[data.validation_rows]
        y = np.where(np.isin(groups.soils, groups.soils[test_rows[test_rows >= 0]]), np.nan, y)
        # A soil's new scan shares a group with its old scan, so that no inner split separates them.
        old_groups = groups.tuning_groups
        new_groups = np.where(parent_rows >= 0, old_groups[parent_rows], len(y) + data.groups)

        offset, weighting = self._fit_operations(scans, rows & scans.paired)
        grid, new_values = spectra.grid, apply_corrections(spectra.values[added_mask], offset)
        values = np.vstack([parent.get_training_spectra(grid).values, new_values])
        fitted = fit_recipe(
            parent.resolve_recipe(grid, len(np.unique(groups.soils[np.isfinite(y)]))),
            Spectra(values=apply_corrections(values, weighting), grid=grid, signal=spectra.signal),
            np.concatenate([y, data.values[added_mask]]),
            np.concatenate([old_groups, new_groups[added_mask]]),
            data.seed,
        )
        # The weighting is part of each pipeline, so that the domain check sees the unweighted scan.
        pipelines = [_prepend_steps(weighting, pipeline) for pipeline in fitted.blend.pipelines]
        ensemble = WeightedEnsemble(pipelines=pipelines, weights=fitted.blend.weights)
        return AdaptedModel(
            corrections=offset, blend=ensemble, members=fitted.members, parent_weight=None
        )

    def _fit_operations(
        self, scans: NewScans, paired: Mask
    ) -> tuple[list[Operation], list[Operation]]:
        """Return the mean-difference correction for new scans, and the weighting for all scans."""
        if not paired.any():
            return [], []
        old, new = (absorbance[paired] for absorbance in scans.absorbance)
        differences, signal = np.nan_to_num(old - new), scans.dataset.spectra.signal
        loadings, directions = self._compute_damping(differences, scans.used_bands)
        weighting = Standardisation(
            signal=signal,
            offset=-old[:, scans.used_bands].mean(axis=0) @ loadings @ directions,
            read=scans.used_bands,
            loadings=loadings,
            directions=directions,
        )
        return [Standardisation.from_offset(differences.mean(axis=0), signal)], [weighting]

    def _compute_damping(self, differences: Floats, used_bands: Mask) -> tuple[Floats, Floats]:
        """Return the loadings and directions of the weighting.

        The mean difference is damped too, so that intermediate conditions are also predicted well.
        """
        u, s, vt = np.linalg.svd(differences[:, used_bands], full_matrices=False)
        retained = np.flatnonzero(s > RANK_TOLERANCE * s[0])[:MAX_DIRECTIONS]
        variance = differences[:, used_bands].var(axis=0).sum()
        scatter = len(differences) * variance + RANK_TOLERANCE**2
        shrinkage = 1 - (1 + self.damping * s[retained] ** 2 / scatter) ** -0.5
        directions = -(shrinkage / s[retained])[:, None] * (u[:, retained].T @ differences)
        return np.ascontiguousarray(vt[retained].T), directions


def _prepend_steps(operations: list[Operation], pipeline: Pipeline) -> Pipeline:
    chain_update = {"operations": [*operations, *pipeline.chain.operations]}
    return pipeline.model_copy(update={"chain": pipeline.chain.model_copy(update=chain_update)})
