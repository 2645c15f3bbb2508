"""Selection of scanned samples for laboratory analysis."""

import heapq
from typing import Literal

import numpy as np

from soilcal.core.bounds import Bounds
from soilcal.core.dataset import Dataset
from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats, Ints, Mask
from soilcal.core.numerics.neighbors import find_nearest_neighbors
from soilcal.core.numerics.pca import fit_pca
from soilcal.core.spectra import Spectra
from soilcal.methods.preprocessing import Absorbance, Savgol, TrimNoise
from soilcal.methods.preprocessing.chain import Preprocessed
from soilcal.methods.sampling.kennard_stone import select_kennard_stone
from soilcal.methods.sampling.kmeans import select_kmeans

SamplingMethod = Literal["kmeans", "kennard_stone"]

COMPONENTS = 20
WINDOWS_PER_AXIS = 100
FLAT_SPECTRUM_TOLERANCE = 1e-12
MAX_CANDIDATES = 3000
# Distances are capped so that one outlying scan does not outweigh a cluster of new soils.
DISTANCE_CAP_PERCENTILE = 95


def select_lab_samples(
    dataset: Dataset, count: int, method: SamplingMethod, seed: int, target: str | None = None
) -> Ints:
    """Return the row indices of `count` samples that best complement those already analysed.

    Raises:
        InputError: If fewer than `count` unanalysed samples have a usable spectrum.
    """
    usable_rows, scores = compute_spectral_scores(dataset.spectra)
    is_analysed = find_analysed_rows(dataset, target)[usable_rows]
    if count > (~is_analysed).sum():
        raise InputError(
            "too_few_samples",
            f"count is {count}, but only {(~is_analysed).sum()} of the {len(dataset.ids)} samples "
            "have a usable spectrum and are not yet analysed. Lower count, or set `target`.",
        )
    if is_analysed.any():
        extend = extend_facility_location if method == "kmeans" else extend_kennard_stone
        return usable_rows[~is_analysed][extend(scores[~is_analysed], scores[is_analysed], count)]
    if method == "kmeans":
        return usable_rows[select_kmeans(scores, count, seed)]
    return usable_rows[select_kennard_stone(scores, count)]


def find_analysed_rows(dataset: Dataset, target: str | None) -> Mask:
    """Return the mask of samples with a value of `target`, or of any incomplete property.

    Complete columns, such as elevation, do not indicate which samples were analysed.
    """
    if target:
        return ~np.isnan(dataset.get_target(target).values)
    value_masks = [~np.isnan(column.values) for column in dataset.properties.values()]
    partial_masks = [mask for mask in value_masks if not mask.all()]
    return np.any([np.zeros(len(dataset.ids), bool), *partial_masks], axis=0)


def extend_facility_location(scores: Floats, analysed_scores: Floats, count: int) -> Ints:
    """Select rows of `scores` that most reduce the distances to an analysed sample, best first.

    Both arrays are (rows, components). This is lazy greedy facility location: a row's gain can only
    decrease, so few gains are recomputed (Minoux 1978).
    """
    rows = np.linspace(0, len(scores) - 1, min(len(scores), max(MAX_CANDIDATES, count))).astype(int)
    points = scores[rows]
    distances = find_nearest_neighbors(points, analysed_scores, 1)[1][:, 0]
    distances = np.minimum(distances, np.percentile(distances, DISTANCE_CAP_PERCENTILE))

    def compute_priority(row: int) -> tuple[float, int]:
        return -np.maximum(distances - _compute_distances(points, row), 0).sum(), row

    queue, selected = sorted(map(compute_priority, range(len(points)))), list[int]()
    while len(selected) < count:
        best = compute_priority(heapq.heappop(queue)[1])
        if queue and best > queue[0]:
            heapq.heappush(queue, best)
        else:
            selected.append(best[1])
            distances = np.minimum(distances, _compute_distances(points, best[1]))
    return rows[selected]


def extend_kennard_stone(scores: Floats, analysed_scores: Floats, count: int) -> Ints:
    """Continue Kennard-Stone selection from the rows in `analysed_scores`."""
    distances = find_nearest_neighbors(scores, analysed_scores, 1)[1][:, 0]
    selected = np.empty(count, np.int64)
    for index in range(count):
        selected[index] = row = distances.argmax()
        distances = np.minimum(distances, _compute_distances(scores, row))
        distances[row] = -1
    return selected


def _compute_distances(points: Floats, row: int | np.intp) -> Floats:
    offsets = points - points[row]
    return np.sqrt(np.vecdot(offsets, offsets))


def compute_spectral_scores(spectra: Spectra) -> tuple[Ints, Floats]:
    """Return the usable row indices and the half-whitened PCA scores of their first derivative."""
    values = Bounds.from_spectra(spectra).mask_outside(spectra.values)
    window = max(3, len(spectra.grid) // WINDOWS_PER_AXIS) | 1
    steps = Absorbance(), TrimNoise(), Savgol(window=window, derivative=1)
    valid_spectra = spectra.model_copy(update={"values": values})
    x = Preprocessed.from_spectra(valid_spectra).apply_steps(steps).values
    rows = np.flatnonzero(np.abs(x).max(axis=1) > FLAT_SPECTRUM_TOLERANCE)
    if not len(rows) or not len((pca := fit_pca(x[rows], COMPONENTS)).variances):
        return rows, np.zeros((len(rows), 1))
    return rows, pca.compute_scores(x[rows]) / pca.variances**0.25
