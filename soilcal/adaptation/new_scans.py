"""The scans in the new condition: resampled to the adapted grid, screened and paired."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from soilcal.adaptation.pairs import MIN_PAIRS, find_mismatched_pairs, find_rows
from soilcal.adaptation.parent import Parent
from soilcal.core.band_map import build_regridding
from soilcal.core.binning import to_absorbance
from soilcal.core.bounds import Bounds
from soilcal.core.dataset import Dataset
from soilcal.core.errors import InputError
from soilcal.core.grid import Grid, convert_positions
from soilcal.core.numerics.arrays import Floats, Mask, find_finite_rows
from soilcal.core.numerics.folds import subsample_indices
from soilcal.core.spectra import Spectra
from soilcal.fitting.samples import UNUSABLE_SPECTRUM_REASON
from soilcal.model.domain import DISTANCE_RULES

MIN_BANDS = 5
# A band that is missing in a larger fraction of scans is treated as outside the instrument's range.
MAX_MISSING_FRACTION = 0.25
MAX_UNLABELLED_SCANS = 2000
MISMATCHED_PAIR_REASON = "Its two scans appear to be of different soils. Check for swapped ids."


@dataclass(frozen=True)
class NewScans:
    """The usable new scans. `paired_dataset` has the same rows, valid where `paired` is true."""

    dataset: Dataset
    paired_dataset: Dataset
    paired: Mask
    used_bands: Mask  # the bands that the parent reads; every usable scan has values in all of them
    bounds: Bounds
    exclusion_reasons: dict[str, str]
    # On the parent's grid: the new scans, and the same with each paired row replaced by its old
    # scan.
    aligned_spectra: Spectra
    parent_spectra: Spectra

    @cached_property
    def absorbance(self) -> tuple[Floats, Floats]:
        """The absorbance (rows, bands) in the parent's condition and in the new condition."""
        old, new = self.paired_dataset.spectra, self.dataset.spectra
        return to_absorbance(old.values, old.signal), to_absorbance(new.values, new.signal)


def prepare_scans(parent: Parent, dataset: Dataset, pairs: Dataset | None, grid: Grid) -> NewScans:
    """Join `dataset` and `pairs` on sample id, resample to `grid`, and exclude unusable scans.

    Raises:
        InputError: If no scan is usable, or the pairs are too few, mismatched or swapped.
    """
    dataset = _subsample_unlabelled(dataset, pairs)
    calibration, ids = parent.calibration, np.array(dataset.ids)
    new_spectra = _resample_spectra(dataset.spectra, parent, grid)
    indicator = calibration.used_bands[None] * 1.0
    band_indicator = Spectra(values=indicator, grid=calibration.mean.grid, signal="absorbance")
    used_bands = band_indicator.to_grid(grid).values[0] > 0
    usable = _find_usable_rows(new_spectra.values, used_bands)
    if not usable.any():
        detail = f"No scan in `dataset` can be used. {ids[0]}: {UNUSABLE_SPECTRUM_REASON}"
        raise InputError("no_usable_spectra", detail)
    exclusion_reasons = dict.fromkeys(ids[~usable].tolist(), UNUSABLE_SPECTRUM_REASON)
    paired_dataset, old_spectra, paired = dataset, new_spectra, np.zeros(len(ids), dtype=bool)
    if pairs:
        pair_rows = find_rows(dataset.ids, pairs)
        paired_dataset = pairs.select_rows(pair_rows)
        if grid_error := find_grid_error(parent, pairs.spectra):
            raise InputError("pairs_unreadable", f"In `pairs`: {grid_error.detail}")
        old_spectra = _resample_spectra(paired_dataset.spectra, parent, grid)
        paired = (pair_rows >= 0) & usable & _find_usable_rows(old_spectra.values, used_bands)
        _validate_pair_count(paired, dataset, pairs)
        absorbances = (
            to_absorbance(spectra.values[paired][:, used_bands], spectra.signal)
            for spectra in (old_spectra, new_spectra)
        )
        is_mismatched = find_mismatched_pairs(ids[paired].tolist(), *absorbances)
        mismatched_rows = np.flatnonzero(paired)[is_mismatched]
        exclusion_reasons |= dict.fromkeys(ids[mismatched_rows].tolist(), MISMATCHED_PAIR_REASON)
        usable[mismatched_rows] = paired[mismatched_rows] = False
        _validate_pair_count(paired, dataset, pairs)
    new, old = (parent.align_spectra(source.spectra) for source in (dataset, paired_dataset))
    if pairs:
        _validate_pair_condition(parent, old.select_rows(paired), new.select_rows(paired))
        old = old.model_copy(update={"values": np.where(paired[:, None], old.values, new.values)})
    rows = np.flatnonzero(usable)
    return NewScans(
        dataset=dataset.model_copy(update={"spectra": new_spectra}).select_rows(rows),
        paired_dataset=paired_dataset.model_copy(update={"spectra": old_spectra}).select_rows(rows),
        paired=paired[rows],
        used_bands=used_bands,
        bounds=Bounds.from_spectra(new_spectra),
        exclusion_reasons=exclusion_reasons,
        aligned_spectra=new.select_rows(rows),
        parent_spectra=old.select_rows(rows),
    )


def find_grid_error(parent: Parent, spectra: Spectra) -> InputError | None:
    """Return the error that the parent raises for the grid of `spectra`, or None."""
    try:
        parent.calibration.check_grid(_get_measured_grid(spectra))
    except InputError as error:
        return error
    return None


def compute_shared_grid(parent: Parent, spectra: Spectra) -> Grid:
    """Return the overlap to refit on: the parent's bands, or the new bands if those are fewer."""
    parent_grid, new_grid = parent.calibration.mean.grid, _get_measured_grid(spectra)
    grid, covered = parent_grid, build_regridding(new_grid, parent_grid)[1]
    new_covered = build_regridding(parent_grid, new_grid)[1]
    if find_grid_error(parent, spectra) and new_covered.sum() < covered.sum():
        grid, covered = new_grid, new_covered
    if covered.sum() < MIN_BANDS:
        detail = f"The scans ({new_grid}) and the parent ({parent_grid}) share too few bands."
        raise InputError("bands_missing", detail)
    grid = grid.select_bands(covered)
    joins = convert_positions(parent_grid.joins, parent_grid.unit, grid.unit)
    inner_joins = joins[(joins > grid.positions[0]) & (joins < grid.positions[-1])]
    return Grid(positions=grid.positions, unit=grid.unit, cuts=grid.cuts, joins=tuple(inner_joins))


def _subsample_unlabelled(dataset: Dataset, pairs: Dataset | None) -> Dataset:
    """Subsample the scans without a pair or a value, which only contribute to the domain."""
    retained = find_rows(dataset.ids, pairs) >= 0 if pairs else np.zeros(len(dataset.ids), bool)
    for column in dataset.properties.values():
        retained |= np.isfinite(column.values)
    retained[subsample_indices(len(retained), MAX_UNLABELLED_SCANS)] = True
    return dataset if retained.all() else dataset.select_rows(np.flatnonzero(retained))


def _get_measured_grid(spectra: Spectra) -> Grid:
    is_measured = np.isnan(spectra.values).mean(axis=0) <= MAX_MISSING_FRACTION
    return spectra.grid.select_bands(is_measured) if is_measured.any() else spectra.grid


def _resample_spectra(spectra: Spectra, parent: Parent, grid: Grid) -> Spectra:
    resampled = spectra.to_signal(parent.calibration.mean.signal).to_grid(grid)
    values = Bounds.from_spectra(resampled).mask_outside(resampled.values)
    return Spectra(values=values, grid=grid, signal=resampled.signal)


def _find_usable_rows(values: Floats, used_bands: Mask) -> Mask:
    return find_finite_rows(values[:, used_bands]) & (np.ptp(values[:, used_bands], axis=1) > 0)


def _validate_pair_condition(parent: Parent, old: Spectra, new: Spectra) -> None:
    target = next(iter(parent.calibration.predictors))
    if parent.is_in_domain(target, new) and not parent.is_in_domain(target, old):
        raise InputError(
            "pairs_exchanged",
            "Scans in `dataset` are in the parent's domain; those in `pairs` are not. Swap them.",
        )
    if not parent.is_in_domain(target, old, DISTANCE_RULES["residual"].rejection_factor):
        raise InputError(
            "pairs_unlike_parent",
            "The parent rejects most of the scans in `pairs`, which must be in its own condition. "
            "If it was itself adapted, adapt the version that it came from. For soils outside its "
            "domain, give laboratory values instead.",
        )


def _validate_pair_count(paired: Mask, dataset: Dataset, pairs: Dataset) -> None:
    if paired.sum() < MIN_PAIRS:
        raise InputError(
            "too_few_pairs",
            f"Only {paired.sum()} usable samples have the same id in `dataset` (such as "
            f"{dataset.ids[0]!r}) and in `pairs` (such as {pairs.ids[0]!r}). At least "
            f"{MIN_PAIRS} are required, and 10 to 20 are recommended.",
        )
