"""Random folds that keep groups whole."""

import heapq

import numpy as np

from soilcal.core.numerics.arrays import Ints


def assign_folds(groups: Ints, fold_count: int, seed: int) -> Ints:
    """Return each row's fold. Groups are assigned, largest first, to the smallest fold."""
    _, group_indices, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.random.default_rng(seed).permutation(len(sizes))
    group_folds = np.empty(len(sizes), dtype=np.int64)
    if sizes.min() == sizes.max():
        group_folds[order] = np.arange(len(sizes)) % fold_count
        return group_folds[group_indices]
    folds = [(0, fold) for fold in range(fold_count)]
    for group in order[np.argsort(-sizes[order], kind="stable")]:
        row_count, group_folds[group] = folds[0]
        heapq.heapreplace(folds, (row_count + sizes[group], folds[0][1]))
    return group_folds[group_indices]


def subsample_indices(row_count: int, max_count: int) -> Ints:
    """Return up to `max_count` evenly spaced indices below `row_count`."""
    return np.linspace(0, row_count - 1, min(row_count, max_count)).round().astype(np.int64)
