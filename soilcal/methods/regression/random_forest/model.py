"""The fitted random forest as flat arrays, and its traversal kernels."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from soilcal.core.numerics.arrays import Float32Array, Floats, Ints, Mask, kernel
from soilcal.methods.regression.regressor import Regression

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor

LEAF = -1
BRANCH_LEQ = 0  # the mode of a split in ONNX's TreeEnsemble
TREE_CHUNK_SIZE = 32


class ForestModel(Regression, record="ForestModel"):
    """The trees' nodes, depth first, so that a split's left child is the next node."""

    inputs: int
    starts: Ints  # each tree's root, and the count of all nodes
    bands: Ints  # LEAF at a leaf
    rights: Ints
    values: Floats  # a split's threshold, or a leaf's prediction

    def check(self) -> None:
        nodes = (self.values.size,)
        if not (
            self.bands.shape == self.rights.shape == self.values.shape == nodes
            and self.starts.ndim == 1
            and len(self.starts) > 1
            and (self.starts[0], self.starts[-1]) == (0, *nodes)
            and (self.starts[1:] > self.starts[:-1]).all()
            and ((self.bands >= LEAF) & (self.bands < self.inputs)).all()
            and np.isfinite(self.values).all()
        ):
            raise ValueError("the forest's node arrays are inconsistent")
        ends = np.repeat(self.starts[1:], np.diff(self.starts))
        has_valid_child = (self.rights > np.arange(1, len(ends) + 1)) & (self.rights < ends)
        if not has_valid_child[self.bands != LEAF].all():
            raise ValueError("a split's right child must be a later node of the same tree")

    @classmethod
    def from_sklearn_trees(
        cls, trees: Sequence[Any], x_scales: Floats, y_scale: float = 1.0
    ) -> Self:
        """Convert scikit-learn `tree_` objects fitted to x / `x_scales` and y / `y_scale`."""
        counts = [tree.node_count for tree in trees]
        starts = np.cumsum([0, *counts])
        bands = np.concatenate([tree.feature for tree in trees]).clip(min=LEAF)
        rights = np.concatenate([tree.children_right for tree in trees])
        thresholds = np.concatenate([tree.threshold for tree in trees])
        means = np.concatenate([tree.value.ravel() for tree in trees])
        return cls(
            inputs=len(x_scales),
            starts=starts,
            bands=bands,
            rights=rights + np.repeat(starts[:-1], counts),
            values=np.where(bands == LEAF, means * y_scale, thresholds * x_scales[bands]),
        )

    def predict(self, x: Floats) -> Floats:
        return _predict(self._to_float32(x), self.starts, self.bands, self.rights, self.values)

    def to_onnx(self, x: Tensor) -> Tensor:
        from onnx.numpy_helper import from_array

        # TreeEnsemble numbers splits and leaves separately. A tree that is one leaf needs a split
        # whose two branches are that leaf.
        nodes, roots, is_leaf = np.arange(len(self.bands)), self.starts[:-1], self.bands == LEAF
        is_split = ~is_leaf | np.isin(nodes, roots)
        split_indices = np.cumsum(is_split) - 1
        child_indices = np.where(is_leaf, np.cumsum(is_leaf) - 1, split_indices)
        lefts = np.where(is_leaf, nodes, nodes + 1)[is_split]
        rights = np.where(is_leaf, nodes, self.rights)[is_split]
        totals = x.graph.add_node(
            "TreeEnsemble",
            x.astype(np.float32).astype(np.float64),
            domain="ai.onnx.ml",
            n_targets=1,
            tree_roots=split_indices[roots].tolist(),
            nodes_modes=from_array(np.full(len(lefts), BRANCH_LEQ, np.uint8)),
            nodes_featureids=self.bands[is_split].clip(min=0).tolist(),
            nodes_splits=from_array(self.values[is_split]),
            nodes_truenodeids=child_indices[lefts].tolist(),
            nodes_trueleafs=is_leaf[lefts].astype(int).tolist(),
            nodes_falsenodeids=child_indices[rights].tolist(),
            nodes_falseleafs=is_leaf[rights].astype(int).tolist(),
            leaf_targetids=[0] * int(is_leaf.sum()),
            leaf_weights=from_array(self.values[is_leaf]),
        )
        return totals[:, 0] / len(roots)

    def predict_out_of_bag(self, x: Floats, out_of_bag: Mask) -> Floats:
        """Predict each row from the trees where it is `out_of_bag` (trees, rows); NaN if none."""
        nodes = self.bands, self.rights, self.values
        return _predict_out_of_bag(self._to_float32(x), out_of_bag, self.starts, nodes)

    def compute_importance(self, x: Floats, y: Floats, out_of_bag: Mask, order: Ints) -> Floats:
        """Return the out-of-bag permutation importance (MSE increase), shape (trees, bands)."""
        nodes = self.bands, self.rights, self.values
        return _compute_importance(self._to_float32(x), y, out_of_bag, order, self.starts, nodes)

    def _to_float32(self, x: Floats) -> Float32Array:
        if x.shape[1] != self.inputs:
            raise ValueError(f"expected {self.inputs} bands, got {x.shape[1]}")
        with np.errstate(over="ignore"):
            return np.ascontiguousarray(x, dtype=np.float32)


Nodes = tuple[Ints, Ints, Floats]


@kernel
def _predict(x: Float32Array, starts: Ints, bands: Ints, rights: Ints, values: Floats) -> Floats:
    """Traverse a chunk of trees together, so that their memory accesses overlap."""
    trees = len(starts) - 1
    totals = np.zeros(len(x))
    cursors = np.empty(TREE_CHUNK_SIZE, dtype=np.int64)
    for start in range(0, trees, TREE_CHUNK_SIZE):
        for row in range(len(x)):
            active_count = min(TREE_CHUNK_SIZE, trees - start)
            for tree in range(active_count):
                cursors[tree] = starts[start + tree]
            while active_count:
                next_count = 0
                for tree in range(active_count):
                    node = cursors[tree]
                    band, value = bands[np.uint64(node)], values[np.uint64(node)]
                    is_split, right = band != LEAF, x[row, band] > value
                    cursors[next_count] = node + 1 + right * (rights[np.uint64(node)] - node - 1)
                    totals[row] += value * (not is_split)
                    next_count += is_split
                active_count = next_count
    return totals / trees


@kernel
def _predict_tree(row: Float32Array, node: int, nodes: Nodes) -> float:
    bands, rights, values = nodes
    while bands[node] != LEAF:
        node = node + 1 if row[bands[node]] <= values[node] else rights[node]
    return values[node]


@kernel
def _predict_out_of_bag(x: Float32Array, out_of_bag: Mask, starts: Ints, nodes: Nodes) -> Floats:
    totals = np.zeros(len(x))
    for tree in range(len(out_of_bag)):
        for row in np.flatnonzero(out_of_bag[tree]):
            totals[row] += _predict_tree(x[row], starts[tree], nodes)
    return totals / out_of_bag.sum(axis=0)


@kernel
def _compute_importance(
    x: Float32Array, y: Floats, out_of_bag: Mask, order: Ints, starts: Ints, nodes: Nodes
) -> Floats:
    """Permute only the bands on each row's decision path. `order` is a permutation of the rows."""
    bands, rights, values = nodes
    mse_increase = np.zeros((len(out_of_bag), x.shape[1]))
    x = x.copy()
    for tree in range(len(out_of_bag)):
        rows = order[out_of_bag[tree][order]]
        last_permuted_row = np.full(x.shape[1], -1)
        for index, row in enumerate(rows):
            donor = rows[(index + 1 + tree % max(len(rows) - 1, 1)) % len(rows)]
            node = starts[tree]
            error = (_predict_tree(x[row], node, nodes) - y[row]) ** 2
            while bands[node] != LEAF:
                band = bands[node]
                original_value = x[row, band]
                if last_permuted_row[band] != row:
                    last_permuted_row[band] = row
                    x[row, band] = x[donor, band]
                    permuted_error = (_predict_tree(x[row], node, nodes) - y[row]) ** 2
                    x[row, band] = original_value
                    mse_increase[tree, band] += (permuted_error - error) / len(rows)
                node = node + 1 if original_value <= values[node] else rights[node]
    return mse_increase
