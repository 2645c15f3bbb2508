"""Sample selection by k-means: one sample per cluster (Næs 1987)."""

import numpy as np

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats, Ints

# Restarts help only with few clusters, so restarts x rows x clusters is limited.
MAX_RESTARTS = 10
RESTART_BUDGET = 1_000_000


def cluster_rows(scores: Floats, count: int, seed: int) -> tuple[Ints, Floats]:
    """Return k-means labels and centres. There are at most as many clusters as distinct rows."""
    from sklearn.cluster import KMeans  # Takes a second to import, and serving never needs it.

    if not 1 <= count <= len(scores):
        raise InputError("too_few_samples", f"Cannot pick {count} of {len(scores)} samples.")
    clusters = min(count, len(np.unique(scores, axis=0)))
    starts = int(np.clip(RESTART_BUDGET // (len(scores) * clusters), 1, MAX_RESTARTS))
    fitted = KMeans(clusters, n_init=starts, random_state=seed % 2**32).fit(scores)
    return fitted.labels_.astype(np.int64), fitted.cluster_centers_


def select_kmeans(scores: Floats, count: int, seed: int) -> Ints:
    """Return `count` row indices: the nearest to each cluster centre, largest cluster first."""
    labels, centres = cluster_rows(scores, count, seed)
    distances = np.linalg.norm(scores - centres[labels], axis=1)
    # Both rows of a two-row cluster are equidistant from its centre: round to break ties stably.
    order = np.argsort((distances / (distances.max() or 1)).round(9), kind="stable")
    return select_per_cluster(labels, order, count)


def select_per_cluster(labels: Ints, order: Ints, count: int) -> Ints:
    """Return `count` row indices: each cluster's first in `order`, largest cluster first."""
    _, first_indices, sizes = np.unique(labels[order], return_index=True, return_counts=True)
    selected = order[first_indices][np.lexsort((order[first_indices], -sizes))]
    remaining = np.setdiff1d(np.arange(len(labels)), selected)
    return np.concatenate([selected, remaining])[:count]
