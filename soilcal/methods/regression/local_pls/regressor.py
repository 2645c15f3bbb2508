"""Local PLSR: one model per spectrum, fitted to its nearest calibration samples."""

from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Literal, get_args

import numpy as np
from pydantic import Field

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats
from soilcal.methods.regression.components import ComponentRegressor
from soilcal.methods.regression.local_pls.neighbor_search import Distance, Embedding, NeighborSearch
from soilcal.methods.regression.local_pls.solver import LocalPlsSolver
from soilcal.methods.regression.regressor import Regression, Training, TunedRegression

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor

Neighbors = Annotated[int, Field(ge=3, le=5000)]

DEFAULT_NEIGHBOR_COUNTS = [25, 50, 100, 200, 400]
MAX_NEIGHBOR_FRACTION = 0.75


class LocalModel(Regression, record="LocalModel"):
    x: Floats
    y: Floats
    embedding: Embedding
    neighbors: int
    first_component: int
    last_component: int
    # True for models from before format 3, whose stored check predictions depend on it.
    float32_products: bool = True

    def check(self) -> None:
        shapes_match = self.x.ndim == 2 and self.y.shape == self.x.shape[:1]
        if not (
            shapes_match
            and 1 <= self.first_component <= self.last_component <= self.neighbors <= len(self.y)
        ):
            raise ValueError("x, y, neighbors and the component range are inconsistent")

    @cached_property
    def _search(self) -> NeighborSearch:
        return NeighborSearch(self.embedding, self.x)

    @cached_property
    def _solver(self) -> LocalPlsSolver:
        return LocalPlsSolver(self.x, self.y, self.neighbors)

    def predict(self, x: Floats) -> Floats:
        neighbor_rows = self._search.find_neighbors(x, self.neighbors)
        predictions = self._solver.predict(
            x, neighbor_rows, self.last_component, self.float32_products
        )
        return predictions[:, self.first_component - 1 :].mean(axis=1)

    def to_onnx(self, x: Tensor) -> Tensor:
        from soilcal.methods.regression.local_pls import onnx_form

        neighbor_rows = onnx_form.find_neighbors(self._search, x, self.neighbors)
        counts = range(self.first_component, self.last_component + 1)
        return onnx_form.predict_average(self._solver, self.x, x, neighbor_rows, counts)


class LocalPlsr(ComponentRegressor):
    """PLSR fitted to each spectrum's nearest neighbours, for large or diverse datasets."""

    stand_in = "plsr"
    method: Literal["local_plsr"] = "local_plsr"
    neighbors: Neighbors | Annotated[list[Neighbors], Field(min_length=1, max_length=20)] | None = (
        None
    )
    """The number of neighbours, or a list to choose from, whose values are capped at 75% of the
    calibration samples. Default: chosen from 25, 50, 100, 200 and 400."""
    distance: Distance | None = None
    """The distance between spectra; `mahalanobis` uses 20 principal components. Default: chosen by
    cross-validation."""
    average: bool = False
    """Average the predictions of all component counts from `min_components` to `max_components` (or
    `components`), instead of choosing one count."""
    inner_split: Literal["loo", "holdout"] = "loo"
    """How samples are held out for tuning: one at a time, or a random 30% together."""

    def check(self, samples: int, bands: int) -> None:
        if isinstance(self.neighbors, int):
            if self.neighbors > samples:
                raise InputError(
                    "too_many_neighbors",
                    f"neighbors is {self.neighbors}, but a fit has only {samples} samples. "
                    "Lower or omit it.",
                )
            samples = self.neighbors
        super().check(samples, bands)

    def estimate_seconds(self, samples: int, bands: int) -> float:
        return 0.02 + 3e-9 * bands * min(samples, 400) * (min(samples, 1000) * 40 + samples)

    def fit(self, training: Training) -> TunedRegression:
        x, y = training.x, training.y
        test_rows, labels = training.sample_validation_rows(), training.groups
        folds = training.assign_folds(self.folds)
        if self.inner_split == "holdout":
            ten_folds = training.assign_folds(10)
            labels = (ten_folds < max(1, round(0.3 * (ten_folds.max() + 1)))).astype(np.int64)
            test_rows = test_rows[labels[test_rows] == 1]
        available_count = len(y) - int(np.bincount(labels)[labels[test_rows]].max())
        counts = self._get_neighbor_counts(len(y))
        solver = LocalPlsSolver(x, y, max(counts))
        queries, exclusion_labels = x[test_rows], (labels[test_rows], labels)

        def fit_candidate(search: NeighborSearch, count: int) -> TunedRegression:
            neighbor_count = min(count, available_count)
            requested_components = self.components or self.max_components
            rank_limit = count // 2 if self.average else count - 1
            max_components = max(1, min(requested_components, x.shape[1], rank_limit))
            neighbor_rows = search.find_neighbors(queries, neighbor_count, exclusion_labels)
            predictions = solver.predict(queries, neighbor_rows, max_components)
            last_component, findings = self.select_component_count(
                predictions, y[test_rows], folds[test_rows], max_components
            )
            first_component = last_component
            findings.chosen |= {"neighbors": count, "distance": search.embedding.distance}
            if self.average:
                first_component = min(self.min_components, max_components)
                last_component = max_components
                del findings.chosen["components"]
                findings.chosen["components_averaged"] = f"{first_component} to {last_component}"
                findings.curves[0].chosen = None
            held_out = np.full(len(y), np.nan)
            held_out[test_rows] = predictions[:, first_component - 1 : last_component].mean(axis=1)
            model = LocalModel(
                x=x, y=y, embedding=search.embedding, neighbors=count,
                first_component=first_component, last_component=last_component,
                float32_products=False,
            )  # fmt: skip
            return TunedRegression(model, held_out, findings)

        def compute_mse(fit: TunedRegression) -> float:
            assert fit.held_out is not None
            return float(np.nanmean((fit.held_out - y) ** 2))

        # Tune the distance at the median neighbour count, then tune the count (Ward et al. 2019).
        median_count = counts.pop(len(counts) // 2)
        distances = [self.distance] if self.distance else get_args(Distance)
        searches = (NeighborSearch(Embedding.fit(x, distance), x) for distance in distances)
        best, search = min(
            ((fit_candidate(search, median_count), search) for search in searches),
            key=lambda t: compute_mse(t[0]),
        )
        return min([best, *(fit_candidate(search, count) for count in counts)], key=compute_mse)

    def _get_neighbor_counts(self, samples: int) -> list[int]:
        if isinstance(self.neighbors, int):
            return [min(self.neighbors, samples)]
        max_count = max(2, int(MAX_NEIGHBOR_FRACTION * samples))
        counts = self.neighbors or DEFAULT_NEIGHBOR_COUNTS
        return sorted({min(count, max_count) for count in counts})
