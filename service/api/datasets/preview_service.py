"""Previews of a dataset's spectra. Only these endpoints import the preprocessing methods."""

from collections.abc import Sequence

import numpy as np

from models_store.registry.datasets import load_dataset
from models_store.store import Store
from service.api.datasets.preview_schemas import PreviewSpectrum, SpectraPreview
from soilcal.core.numerics.folds import subsample_indices
from soilcal.methods.preprocessing import AnyStep
from soilcal.methods.preprocessing.chain import fit_chain

MAX_PREVIEW_SPECTRA = 40
MAX_PREVIEW_BANDS = 600
MAX_FITTED_SPECTRA = 500


def preview_spectra(store: Store, dataset_id: str, steps: Sequence[AnyStep]) -> SpectraPreview:
    """Apply the preprocessing `steps` to a subsample of the dataset's spectra and bands."""
    dataset = load_dataset(store, dataset_id)
    spectra = dataset.spectra
    fitted_rows = subsample_indices(len(spectra), MAX_FITTED_SPECTRA)
    chain = fit_chain(steps, spectra.select_rows(fitted_rows))
    rows = subsample_indices(len(spectra), MAX_PREVIEW_SPECTRA)
    bands = subsample_indices(len(chain.grid), MAX_PREVIEW_BANDS)
    preprocessed = chain.apply(spectra.values[rows])[:, bands]
    return SpectraPreview(
        positions=chain.grid.positions[bands].tolist(),
        cuts=(np.flatnonzero(np.diff(chain.grid.segment_indices[bands])) + 1).tolist(),
        axis_unit=chain.grid.unit,
        signal=chain.signal,
        spectra=[
            PreviewSpectrum(id=dataset.ids[row], values=values.tolist())
            for row, values in zip(rows, preprocessed, strict=True)
        ],
    )
