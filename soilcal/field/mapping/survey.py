"""The input of a map: georeferenced predictions, and the area that they represent."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np
import shapely

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats, Ints, Mask
from soilcal.core.results import Reason
from soilcal.core.serialization import SerializableRecord
from soilcal.field.geometry.geodesy import find_utm_zone, to_metres
from soilcal.field.geometry.point_geometry import (
    MIN_POSITION_COUNT,
    check_spread,
    compute_covered_area,
    estimate_gap,
    find_position_outliers,
)
from soilcal.field.geometry.raster import RasterGrid, choose_cell_size
from soilcal.field.sampling.strata import Strata
from soilcal.formats.scans import make_warnings
from soilcal.formats.tables.metadata.layers import Layer

# Beyond this extent, a single UTM zone distorts distances and areas.
MAX_EXTENT_METRES = 100_000
# Inside a boundary, a map extends past the covered area by this distance or two gaps.
HEADLAND_METRES = 30
MAX_UNMAPPED_FRACTION = 0.01
PREDICTION_FIELDS = ("held_out", "fitted", "at_readings")


class Cores(SerializableRecord, record="Cores"):
    """Calibration samples that have coordinates. Arrays are (cores,), and `places` (cores, 2)."""

    places: Floats
    observed: Floats
    held_out: Floats
    # The model's value for each core's own spectrum, and the value of its nearest reading.
    fitted: Floats | None = None
    at_readings: Floats | None = None
    bulk_density: Floats | None = None  # measured, in g/cm³; NaN where it was not
    layers: list[Layer] = []

    def select_rows(self, is_selected: Mask) -> Self:
        arrays = {
            name: values[is_selected] for name, values in self if isinstance(values, np.ndarray)
        }
        return self.model_copy(update=arrays | {"layers": [*compress(self.layers, is_selected)]})

    def scale_values(self, observed_factors: Floats, predicted_factors: Floats) -> Self:
        """Return the cores of a derived property, such as a stock, given a factor for each core."""
        names = [name for name in PREDICTION_FIELDS if getattr(self, name) is not None]
        scaled = {name: predicted_factors * getattr(self, name) for name in names}
        return self.model_copy(update=scaled | {"observed": observed_factors * self.observed})


class SurveyedProperty(SerializableRecord, record="SurveyedProperty"):
    """One property's value and its standard error at each reading; NaN where none was given."""

    unit: str | None
    values: Floats
    errors: Floats
    cores: Cores | None = None


@dataclass(frozen=True)
class GeoreferencedResults:
    """One layer's readings of a run, or samples of a batch. `coordinates` are (n, 2) degrees."""

    coordinates: Floats
    is_caution: Mask
    properties: dict[str, SurveyedProperty]
    layers: Sequence[Layer]  # of each reading
    bulk_density: Floats  # measured, in g/cm³; NaN where it was not
    source_layers: Sequence[Layer] = ()  # distinct, in the whole run or batch
    superseded_ids: Sequence[str] = ()  # of results omitted for a newer one of the same sample


class Survey(SerializableRecord, record="Survey"):
    """The readings that a map uses. All coordinates are in metres, in the projection of `cells`."""

    places: Floats
    properties: dict[str, SurveyedProperty]
    gap: float
    outline: str  # as hexadecimal WKB
    cells: RasterGrid
    counts: dict[str, int]
    warnings: list[Reason]
    layers: list[Layer] = []  # distinct
    layer_indices: Ints | None = None  # of each reading, into `layers`
    bulk_density: Floats | None = None
    strata: Strata | None = None

    @classmethod
    def from_results(
        cls,
        results: GeoreferencedResults,
        boundary: list[shapely.Polygon] | None,
        cell_size: float | None,
        strata: Strata | None = None,
    ) -> Self:
        """Select and project the readings to map, and build the raster grid.

        Args:
            results: The predictions, with coordinates in degrees.
            boundary: The field's polygons in degrees; by default, the area that the readings cover.
            cell_size: In metres; by default, chosen from the spacing of the passes.
            strata: The design of the proposal that the cores were taken for, in degrees.

        Raises:
            InputError: If the readings are too few, collinear, too far apart or outside `boundary`.
        """
        has_position = ~np.isnan(results.coordinates).any(axis=1)
        has_values = np.all(
            [~np.isnan(surveyed.values) for surveyed in results.properties.values()], axis=0
        )
        rows = np.flatnonzero(has_position & has_values)
        if len(rows) < MIN_POSITION_COUNT:
            raise InputError(
                "too_few_readings",
                f"A map needs {MIN_POSITION_COUNT} readings or more with a position and a value; "
                f"{len(rows)} of {len(has_values)} have both. The points export lists the reasons.",
            )
        degrees = results.coordinates[rows]
        is_inside = _mask_boundary(boundary, degrees) if boundary else np.ones(len(rows), bool)
        epsg = find_utm_zone(degrees[is_inside])
        coordinates = to_metres(epsg, degrees)
        # A reading inside a boundary is never an outlier, however far it is from the others.
        is_outlier = find_position_outliers(coordinates) & ~(is_inside & bool(boundary))
        rows, coordinates = rows[is_inside & ~is_outlier], coordinates[is_inside & ~is_outlier]
        _check_extent(coordinates)
        check_spread(coordinates)
        gap = estimate_gap(coordinates)
        area = compute_covered_area(coordinates, gap)
        warnings: list[Reason] = []
        if boundary:
            field = _merge_surveyed_polygons(boundary, epsg, coordinates)
            area, warnings = _clip_to_covered_area(area, field, gap)
        summary = "Samples that are in several batches are mapped once, with their newest result"
        warnings += make_warnings("repeated_samples", summary, results.superseded_ids)
        if strata:
            strata = strata.model_copy(update={"coordinates": to_metres(epsg, strata.coordinates)})
        layers = [results.layers[row] for row in rows.tolist()]
        layer_indices = {layer: index for index, layer in enumerate(dict.fromkeys(layers))}
        return cls(
            places=coordinates,
            properties={
                name: SurveyedProperty(
                    unit=surveyed.unit,
                    values=surveyed.values[rows],
                    errors=surveyed.errors[rows],
                    cores=surveyed.cores and _select_cores_in_area(area, surveyed.cores, epsg),
                )
                for name, surveyed in results.properties.items()
            },
            gap=gap,
            outline=area.wkb_hex,
            cells=RasterGrid.from_area(area, epsg, cell_size or choose_cell_size(area, gap)),
            counts={
                "used": len(rows),
                "caution": results.is_caution[rows].sum(),
                "no_position": (~has_position).sum(),
                "no_value": (has_position & ~has_values).sum(),
                "stray_fix": is_outlier.sum(),
                "outside_boundary": (~is_inside & ~is_outlier).sum(),
                "superseded": len(results.superseded_ids),
            },
            warnings=warnings,
            strata=strata,
            layers=list(layer_indices),
            layer_indices=np.array([layer_indices[layer] for layer in layers]),
            bulk_density=results.bulk_density[rows],
        )


def _mask_boundary(boundary: list[shapely.Polygon], degrees: Floats) -> Mask:
    """Flag the readings inside `boundary`, and raise `InputError` if they are too few."""
    is_inside = shapely.intersects_xy(shapely.union_all(boundary), degrees)
    if is_inside.sum() < MIN_POSITION_COUNT:
        (longitude, latitude), centroid = np.median(degrees, axis=0), boundary[0].centroid
        raise InputError(
            "outside_boundary",
            f"Only {is_inside.sum()} of {len(is_inside)} usable readings are inside the boundary. "
            f"They are near longitude {longitude:.4f}, latitude {latitude:.4f}, and the boundary "
            f"is near {centroid.x:.4f}, {centroid.y:.4f}. Check that it has longitude first.",
        )
    return is_inside


def _check_extent(coordinates: Floats) -> None:
    if not np.ptp(coordinates, axis=0).max() <= MAX_EXTENT_METRES:
        raise InputError(
            "too_wide",
            f"The readings span over {MAX_EXTENT_METRES // 1000} km, the limit for one field. "
            "Check their coordinates, or give the boundary of one field.",
        )


def _merge_surveyed_polygons(
    boundary: list[shapely.Polygon], epsg: int, coordinates: Floats
) -> shapely.Geometry:
    """Project `boundary`, and return the union of its polygons that contain readings."""
    polygons = shapely.transform(boundary, lambda vertices: to_metres(epsg, vertices))
    indices = shapely.STRtree(shapely.points(coordinates)).query(polygons, "intersects")[0]
    return shapely.union_all(shapely.make_valid(polygons[np.unique(indices)]))


def _clip_to_covered_area(
    covered_area: shapely.Geometry, field: shapely.Geometry, gap: float
) -> tuple[shapely.Geometry, list[Reason]]:
    area = field.intersection(covered_area.buffer(max(2 * gap, HEADLAND_METRES)))
    if (unmapped_fraction := 1 - area.area / field.area) < MAX_UNMAPPED_FRACTION:
        return field, []
    message = (
        f"{unmapped_fraction:.0%} of the area inside the boundary is too far from any usable "
        "reading. It is left blank, and excluded from the zones and the means."
    )
    return area, [Reason(code="partly_mapped", message=message)]


def _select_cores_in_area(area: shapely.Geometry, cores: Cores, epsg: int) -> Cores:
    coordinates = to_metres(epsg, cores.places)
    projected = cores.model_copy(update={"places": coordinates})
    return projected.select_rows(shapely.intersects_xy(area, coordinates))
