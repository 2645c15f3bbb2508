"""A dataset's preprocessed spectra, principal components and outliers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from soilcal.core.dataset import Dataset
from soilcal.core.errors import InputError
from soilcal.core.numerics.pca import fit_pca
from soilcal.fitting.samples import CalibrationSet, Samples, ScreeningResult
from soilcal.recipes.recipe import Recipe

JsonObject = dict[str, Any]


class PcaFrames(NamedTuple):
    """A principal component analysis.

    Attributes:
        scores: `sample_id`, `PC1`, `PC2` and so on. They are null for an unusable spectrum.
        loadings: `band`, `PC1`, `PC2` and so on.
        variances: `component`, `variance`, and `explained`, its fraction of the total variance.
    """

    scores: pl.DataFrame
    loadings: pl.DataFrame
    variances: pl.DataFrame


def screen_dataset(
    dataset: Dataset,
    preprocess: Sequence[JsonObject],
    outliers: JsonObject | Sequence[JsonObject] = (),
) -> ScreeningResult:
    """Preprocess and screen all samples, as a calibration does with its training samples."""
    recipe = Recipe.model_validate({"preprocess": preprocess, "outliers": outliers})
    samples = Samples(dataset.spectra, lambda name: dataset.get_target(name).values)
    rows = np.arange(len(dataset.ids))
    return CalibrationSet(samples, rows, groups=rows, seed=0).screen_rows(recipe)


def compute_pca(dataset: Dataset, components: int, preprocess: Sequence[JsonObject]) -> PcaFrames:
    if not isinstance(components, int | np.integer) or components < 1:
        detail = f"components must be a positive integer; got {components!r}."
        raise InputError("bad_components", detail)
    screening = screen_dataset(dataset, preprocess)
    values, rows = screening.prepared.values, screening.rows
    pca = fit_pca(values[rows], components)
    names = [f"PC{number}" for number in range(1, len(pca.variances) + 1)]
    scores = np.full((len(values), len(names)), np.nan)
    scores[rows] = pca.compute_scores(values[rows])
    bands = screening.prepared.chain.grid.positions
    explained = pca.variances / pca.total_variance
    return PcaFrames(
        pl.DataFrame(
            {"sample_id": dataset.ids, **dict(zip(names, scores.T, strict=True))}, nan_to_null=True
        ),
        pl.DataFrame({"band": bands, **dict(zip(names, pca.components, strict=True))}),
        pl.DataFrame({"component": names, "variance": pca.variances, "explained": explained}),
    )


def find_outliers(
    dataset: Dataset, rules: JsonObject | Sequence[JsonObject], preprocess: Sequence[JsonObject]
) -> pl.DataFrame:
    reasons = screen_dataset(dataset, preprocess, rules).exclusion_reasons
    rows = [(dataset.ids[row], reasons[row]) for row in sorted(reasons)]
    return pl.DataFrame(rows, {"sample_id": pl.String, "reason": pl.String}, orient="row")
