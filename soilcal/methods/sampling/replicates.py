"""Detection of replicates: scans or subsamples of one soil under different ids."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from soilcal.core.dataset import SAME_SOIL_COLUMN, Dataset
from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.core.numerics.folds import subsample_indices
from soilcal.core.numerics.pca import fit_pca
from soilcal.core.spectra import Spectra, convert_signal

# Expected number of samples that share a row's values by chance. Below the first limit a tie is a
# replicate; below the second, only if the spectra agree.
CERTAIN_TIE_LIMIT, PROBABLE_TIE_LIMIT = 0.02, 0.5
TYPICAL_SCANS, MAX_SCANS = 6, 12
BINS, COMPONENTS, ROUNDS, MAX_SAMPLED_ROWS = 100, 30, 4, 1000
# The k-d tree searches the leading components; candidates are then ranked on all of them.
SEARCHED_COMPONENTS, CANDIDATES = 8, 24
# Limits on a cluster's width / its distance to the next row: with many replicates, and always.
LOOSE_WIDTH_RATIO, TIGHT_WIDTH_RATIO = 0.8, 0.25


class NearDuplicatePairs(NamedTuple):
    """Row pairs within a small, isolated cluster of spectra. All arrays have shape (pairs,)."""

    rows: Ints
    paired_rows: Ints
    outside_rows: Ints
    width_ratios: Floats


class ReplicateDetector:
    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.references = [column.values for column in dataset.properties.values()]

    def assign_soils(self, y: Floats) -> Ints:
        """Return each row's soil index, in order of first appearance. `y` is the target."""
        links = [
            self._link_equal_references(np.column_stack(self.references or [y])),
            self._link_similar_spectra(y),
        ]
        if SAME_SOIL_COLUMN in self.dataset.texts:
            labels = np.array(self.dataset.texts[SAME_SOIL_COLUMN])
            links.append(_link_equal_keys(labels)[:, labels != ""])
        return label_connected_rows(np.hstack(links), len(y))

    def _link_equal_references(self, references: Floats) -> Ints:
        """Return pairs (2, rows) linking each row to the first with equal reference values."""
        _, unique_rows, tie_indices, sizes = np.unique(
            np.nan_to_num(references, nan=np.inf),
            axis=0,
            return_index=True,
            return_inverse=True,
            return_counts=True,
        )
        rows, first_rows = np.arange(len(tie_indices)), unique_rows[tie_indices]
        tie_rates = np.array(
            [_estimate_tie_probability(column) for column in references[unique_rows].T]
        )
        expected = len(unique_rows) * np.where(np.isnan(references), 1, tie_rates).prod(axis=1)
        # Very large ties come from a default value, such as zero or a detection limit.
        is_small_tie = sizes[tie_indices] <= max(TYPICAL_SCANS, 3 * np.median(sizes))
        linked = (expected < PROBABLE_TIE_LIMIT) & is_small_tie & (rows != first_rows)
        if (is_uncertain := linked & (expected >= CERTAIN_TIE_LIMIT)).any():
            # A row tied by chance is as often nearer to the sample with the adjacent value.
            points, control_rows = self._points[is_uncertain], unique_rows[tie_indices - 1]
            to_tied = np.linalg.norm(points - self._points[first_rows[is_uncertain]], axis=1)
            to_control = np.linalg.norm(points - self._points[control_rows[is_uncertain]], axis=1)
            linked[is_uncertain] = (to_tied < to_control).mean() > 0.75
        return np.array([rows, np.where(linked, first_rows, rows)])

    def _link_similar_spectra(self, y: Floats) -> Ints:
        """Return the near-duplicate pairs (2, pairs) whose `y` values agree more than by chance."""
        rows, paired_rows, outside_rows, width_ratios = self._near_duplicates
        pair_errors = (y[rows] - y[paired_rows]) ** 2
        outside_errors = (y[rows] - y[outside_rows]) ** 2
        has_values, value_count = np.isfinite(pair_errors + outside_errors), np.isfinite(y).sum()
        clustered_count = len(np.unique(rows[has_values]))
        # Require a variance ratio of 2, times about the 0.1% point of F for clusters of three.
        values_agree = (
            2 * np.exp(11 / np.sqrt(clustered_count + 1)) * pair_errors[has_values].sum()
            < outside_errors[has_values].sum()
        )
        tied, tied_by_chance = pair_errors == 0, np.count_nonzero(outside_errors == 0)
        is_replicate = (
            (values_agree and clustered_count > value_count / 2)
            | tied & (tied.sum() > 2 * tied_by_chance + TYPICAL_SCANS)
            | (width_ratios < TIGHT_WIDTH_RATIO * min(1, value_count / 50))
            & (pair_errors < outside_errors)
        )
        return np.array([rows, paired_rows])[:, is_replicate]

    @cached_property
    def _points(self) -> Floats:
        return _compute_embedding(self.dataset.spectra)

    @cached_property
    def _near_duplicates(self) -> NearDuplicatePairs:
        points = self._points
        rows = np.arange(len(points))
        distances, neighbors = _find_neighbors(points, rows)
        distances += 1e-9
        distance_ratios = (distances[:, :-1] / distances[:, 1:])[:, : len(rows) // 3]
        sizes = distance_ratios.argmin(axis=1) + 1
        width_ratios = distance_ratios.min(axis=1)
        is_isolated = width_ratios < LOOSE_WIDTH_RATIO
        inside = (np.arange(neighbors.shape[1]) < sizes[:, None]) & is_isolated[:, None]
        pair_rows, rank = np.nonzero(inside)
        paired_rows = neighbors[pair_rows, rank]
        mutual = np.isin(pair_rows * len(rows) + paired_rows, paired_rows * len(rows) + pair_rows)
        pair_rows, paired_rows = pair_rows[mutual], paired_rows[mutual]
        outside_rows = neighbors[pair_rows, sizes[pair_rows]]
        return NearDuplicatePairs(pair_rows, paired_rows, outside_rows, width_ratios[pair_rows])


def _compute_embedding(spectra: Spectra) -> Floats:
    """Return PCA scores (rows, components), downweighting directions in which neighbours differ.

    Repacking a soil changes its spectrum more than a short distance in the field does, but along a
    few fixed directions. Each round finds more true replicates and refines those directions.
    """
    bins = np.array_split(spectra.values, min(BINS, len(spectra.grid)), axis=1)
    binned = np.column_stack([band_bin.mean(axis=1) for band_bin in bins])
    binned = np.nan_to_num(convert_signal(binned, spectra.signal, "absorbance")).clip(-10, 10)
    points = _compute_pca_scores(binned, min(COMPONENTS, max(3, len(binned) // 5)))
    if not points.size:
        return np.zeros((len(binned), 1))
    points /= np.sqrt(points.std(axis=0))
    sampled_rows = subsample_indices(len(points), MAX_SAMPLED_ROWS)
    for _ in range(ROUNDS):
        differences = points[sampled_rows] - points[_find_neighbors(points, sampled_rows)[1][:, 0]]
        variances, directions = np.linalg.eigh(differences.T @ differences / len(sampled_rows))
        damped = np.sqrt(variances.clip(0) + 0.3 * np.median(variances) + 1e-9 * points.var())
        points = _compute_pca_scores(points @ directions / damped, COMPONENTS)
    return points


def _compute_pca_scores(values: Floats, count: int) -> Floats:
    return fit_pca(values, count).compute_scores(values)


def _find_neighbors(points: Floats, rows: Ints) -> tuple[Floats, Ints]:
    """Return the ascending distances and indices of the nearest other rows, both (rows, k)."""
    search_points = np.ascontiguousarray(points[:, :SEARCHED_COMPONENTS])
    neighbors = scipy.spatial.KDTree(search_points).query(
        search_points[rows], min(CANDIDATES, len(points)), eps=1
    )[1]
    offsets = (points[neighbor_rows] - points[rows] for neighbor_rows in neighbors.T)
    distances = np.column_stack([np.linalg.norm(offset, axis=1) for offset in offsets])
    distances[neighbors == rows[:, None]] = np.inf
    order = np.argsort(distances, axis=1, kind="stable")[:, : min(MAX_SCANS, len(points) - 1)]
    return np.take_along_axis(distances, order, 1), np.take_along_axis(neighbors, order, 1)


def label_connected_rows(pairs: Ints, row_count: int) -> Ints:
    """Return each row's connected component in the graph with the edges `pairs` (2, edges)."""
    graph = scipy.sparse.coo_array((np.ones(pairs.shape[1]), pairs), shape=(row_count, row_count))
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1].astype(np.int64)


def _link_equal_keys(keys: np.ndarray) -> Ints:
    """Return pairs (2, rows) that link each row to the first row with the same key."""
    _, first, inverse = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return np.array([np.arange(len(keys)), first[inverse]])


def _estimate_tie_probability(values: Floats) -> float:
    """Estimate the probability that two independent normal values round to the same number."""
    values = values[np.isfinite(values)]
    if not len(values) or not values.std():
        return 1.0
    # Values that have been through float32 have noise in their seventh digit.
    decimals = next((d for d in range(9) if np.allclose(values.round(d), values, 3e-7, 0)), 9)
    return min(1.0, 10.0**-decimals / (2 * np.sqrt(np.pi) * values.std()))
