"""Selection of the sites at which to take cores."""

from collections.abc import Callable, Iterable

import numpy as np

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.core.spectra import Spectra
from soilcal.datasets.averaging import find_usable_scans
from soilcal.field.geometry.geodesy import find_utm_zone, to_metres
from soilcal.field.geometry.point_geometry import find_position_outliers
from soilcal.field.sampling.core_layers import match_layer
from soilcal.field.sampling.site_names import SitePosition
from soilcal.field.sampling.soil_screen import compute_screen_features, find_non_soil
from soilcal.field.sampling.strata import Strata
from soilcal.formats.run import Readings
from soilcal.formats.scans import stack_blocks
from soilcal.formats.tables.metadata.layers import Layer, select_layer
from soilcal.methods.sampling.kmeans import cluster_rows, select_per_cluster
from soilcal.methods.sampling.lab_selection import compute_spectral_scores

# A longer run is subsampled evenly: consecutive readings are highly correlated.
MAX_CLUSTERED_VALUES = 8_000_000


class FieldReadings:
    """A run's readings of soil. Only coordinates are in memory; spectra are loaded on demand.

    `coordinates` is NaN for a reading that is unusable or is not soil. `layers` are the distinct
    depth layers, and `layer_indices` has each reading's index into them.
    """

    def __init__(self, load_chunks: Callable[[], Iterable[Readings]]) -> None:
        self._load_chunks = load_chunks
        self.ids: list[str] = []
        coordinates, features, layer_indices = [], [], []
        index_by_layer: dict[Layer, int] = {}
        for chunk in load_chunks():
            self.grid, self.signal = chunk.spectra.grid, chunk.spectra.signal
            self.ids += chunk.ids
            layer_indices += [
                index_by_layer.setdefault(layer, len(index_by_layer)) for layer in chunk.layers
            ]
            is_usable = find_usable_scans(chunk.spectra)
            coordinates.append(np.where(is_usable[:, None], chunk.coordinates, np.nan))
            features.append(
                compute_screen_features(chunk.spectra)[~np.isnan(coordinates[-1][:, 0])]
            )
        self.coordinates = np.vstack(coordinates)
        self.layers, self.layer_indices = list(index_by_layer), np.array(layer_indices)
        usable_rows = np.flatnonzero(~np.isnan(self.coordinates[:, 0]))
        non_soil_rows = usable_rows[find_non_soil(np.vstack(features))]
        self.non_soil_ids = [self.ids[row] for row in non_soil_rows]
        self.coordinates[non_soil_rows] = np.nan

    def get_layer_coordinates(self, core_layer: Layer) -> Floats:
        """Return `coordinates`, with NaN for the readings that are not from `core_layer`."""
        in_layer = match_layer(core_layer, self.layers)[self.layer_indices]
        return np.where(in_layer[:, None], self.coordinates, np.nan)

    def find_field_rows(self) -> Ints:
        """Return the rows of the usable readings that are not position outliers."""
        if not len(rows := np.flatnonzero(~np.isnan(self.coordinates[:, 0]))):
            return rows
        degrees = self.coordinates[rows]
        return rows[~find_position_outliers(to_metres(find_utm_zone(degrees), degrees))]

    def load_spectra(self, rows: Ints) -> Spectra:
        """Load the spectra of `rows`, which must be in ascending order."""

        def iterate_blocks() -> Iterable[np.ndarray]:
            start = 0
            for chunk in self._load_chunks():
                begin, end = np.searchsorted(rows, [start, start + len(chunk.ids)])
                if begin < end:
                    yield chunk.spectra.values[rows[begin:end] - start]
                start += len(chunk.ids)

        return Spectra(
            values=stack_blocks(iterate_blocks(), len(self.grid)),
            grid=self.grid,
            signal=self.signal,
        )


def propose_sites(
    field: FieldReadings, count: int, seed: int, layer: str | None = None
) -> tuple[list[SitePosition], Strata]:
    """Draw one random reading from each of `count` spectral clusters, largest cluster first.

    Clusters are found on principal components. Their centres would avoid the tails, and bias the
    mean of a skewed property. A run with several depth layers requires `layer`.

    Raises:
        InputError: If `count` exceeds the number of usable readings.
    """
    rows = field.find_field_rows()
    rows = rows[select_layer(field.layers, layer)[field.layer_indices[rows]]]
    rows = rows[:: 1 + len(rows) * len(field.grid) // MAX_CLUSTERED_VALUES]
    usable_rows, scores = (
        compute_spectral_scores(field.load_spectra(rows)) if len(rows) else (rows, np.empty(0))
    )
    if count > len(usable_rows):
        raise InputError(
            "too_few_samples",
            f"count is {count}, but only {len(usable_rows)} readings have a position and a usable "
            "spectrum of soil. Lower count.",
        )
    rows, (labels, _) = rows[usable_rows], cluster_rows(scores, count, seed)
    site_rows = select_per_cluster(
        labels, np.random.default_rng(seed).permutation(len(rows)), count
    )
    sites = [(*field.coordinates[row].tolist(), field.ids[row]) for row in rows[site_rows]]
    return sites, Strata(coordinates=field.coordinates[rows], labels=labels, site_rows=site_rows)
