"""Paired scans of one soil in two conditions: sample selection and mismatch detection."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from soilcal.core.dataset import Dataset
from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats, Ints, Mask
from soilcal.core.numerics.folds import subsample_indices
from soilcal.core.units import find_property
from soilcal.formats.ids import is_row_number
from soilcal.methods.sampling.kmeans import select_kmeans
from soilcal.methods.sampling.lab_selection import compute_spectral_scores
from soilcal.model.calibration import Calibration

MIN_PAIRS = 5
MAX_COMPARED_PAIRS = 500
BIN_COUNT = 100
# For n pairs of unrelated soils, mean similarity exceeds CHANCE_SIMILARITY / sqrt(n) less than 1%
# of the time. Real pairs (dry and wet, or two instruments) have 0.5 to 0.9.
CHANCE_SIMILARITY, MIN_SIMILARITY = 1.1, 0.2
# A dissimilar pair is a mismatch if another soil's scan is more similar by this margin.
MISMATCH_MARGIN = 0.7


def propose_pairs(
    calibration: Calibration, dataset: Dataset, count: int, seed: int = 0
) -> list[str]:
    """Return `count` sample ids that span `dataset`, preferring those with the most target values.

    Raises:
        InputError: If fewer than `count` samples have a usable spectrum.
    """
    columns = dataset.properties
    names = [find_property(target, columns) for target in calibration.predictors]
    value_counts = np.zeros(len(dataset.ids))
    for name in filter(None, names):
        value_counts += np.isfinite(columns[name].values)
    usable_rows, scores = compute_spectral_scores(dataset.spectra)
    if count > len(usable_rows):
        detail = f"count is {count}, but only {len(usable_rows)} samples have a usable spectrum."
        raise InputError("too_few_samples", detail)
    value_counts = value_counts[usable_rows]
    candidates = np.flatnonzero(value_counts >= np.sort(value_counts)[-count])
    selected = candidates[select_kmeans(scores[candidates], count, seed)]
    return [dataset.ids[row] for row in usable_rows[selected]]


def find_rows(ids: Sequence[str], dataset: Dataset) -> Ints:
    """Return the row of each id in `dataset`, or -1. Generated row-number ids never match."""
    row_by_id = {key: row for row, key in enumerate(dataset.ids) if not is_row_number(key)}
    return np.array([row_by_id.get(sample_id, -1) for sample_id in ids])


def find_mismatched_pairs(ids: Sequence[str], old: Floats, new: Floats) -> Mask:
    """Return a mask of the pairs whose two scans appear to be of different soils.

    `old` and `new` are finite absorbance arrays of shape (pairs, bands).

    Raises:
        InputError: If the scans are identical, or no more similar than unrelated soils.
    """
    if np.allclose(old, new):
        raise InputError(
            "same_scans",
            "`dataset` and `pairs` hold the same scans. Give the scans in the new condition as "
            "`dataset`, and those in the parent's as `pairs`.",
        )
    rows, is_mismatched = subsample_indices(len(ids), MAX_COMPARED_PAIRS), np.zeros(len(ids), bool)
    similarity = _compute_signatures(old[rows]) @ _compute_signatures(new[rows]).T
    pair_similarity = similarity.diagonal()
    if pair_similarity.mean() < max(CHANCE_SIMILARITY / np.sqrt(len(rows)), MIN_SIMILARITY):
        raise InputError(
            "pairs_differ",
            f"The {len(ids)} samples with the same id in both datasets ({', '.join(ids[:3])}, ...) "
            f"appear to be different soils: their similarity of {pair_similarity.mean():.2f} is "
            "at chance level. Check that each id names the same soil in `dataset` and `pairs`, "
            "and that both signals are correct. Fewer than ten pairs may fail by chance.",
        )
    gain = similarity[linear_sum_assignment(similarity, maximize=True)] - pair_similarity
    is_mismatched[rows] = (pair_similarity < MIN_SIMILARITY) & (gain > MISMATCH_MARGIN)
    return is_mismatched


def _compute_signatures(absorbance: Floats) -> Floats:
    """Return each row's deviation from the others as a unit vector, robust to the condition."""
    bins = np.array_split(absorbance, min(BIN_COUNT, absorbance.shape[1]), axis=1)
    levels = np.column_stack([band_values.mean(axis=1) for band_values in bins])
    features = np.hstack([levels, np.diff(levels)])
    features = (features - features.mean(axis=0)) / (features.std(axis=0) + 1e-9)
    left, singular_values, right = np.linalg.svd(features, full_matrices=False)
    features = left * np.sqrt(singular_values) @ right
    return features / (np.linalg.norm(features, axis=1, keepdims=True) + 1e-9)
