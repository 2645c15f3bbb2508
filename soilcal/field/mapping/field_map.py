"""Creation of a field's map: a raster per property, management zones, and means."""

import numpy as np
import shapely
from scipy.spatial import KDTree

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.core.property_names import is_signed
from soilcal.core.results import Reason
from soilcal.core.serialization import SerializableRecord
from soilcal.core.units import find_property
from soilcal.field.geometry.raster import RasterGrid
from soilcal.field.mapping.kriging import KrigingModel
from soilcal.field.mapping.legend import compute_class_limits
from soilcal.field.mapping.means import KrigedSurface
from soilcal.field.mapping.schemas import (
    MapOptions,
    MappedProperty,
    MapSummary,
    MeanEstimate,
    PropertyMean,
    Zone,
)
from soilcal.field.mapping.stock import compute_stocks
from soilcal.field.mapping.survey import Survey, SurveyedProperty
from soilcal.field.mapping.zones import find_zones
from soilcal.formats.scans import format_names
from soilcal.model.calibration import Calibration
from soilcal.model.estimates import OK, Estimate, Estimates
from soilcal.prediction.predict import PredictionOptions, make_version_warnings
from soilcal.quality.reporting import apply_reporting_rules

M2_PER_HECTARE = 10_000


class RasterLayer(SerializableRecord, record="MapLayer"):
    """A property's value and its standard error, for each of the field's cells."""

    values: Floats
    errors: Floats


class FieldMap(SerializableRecord, record="FieldMap"):
    cells: RasterGrid
    layers: dict[str, RasterLayer]
    zones: list[str]  # as hexadecimal WKB, in the metres of `cells`
    summary: MapSummary

    @property
    def zone_label_points(self) -> Floats:
        """The point of each zone that is furthest from its edge, (zones, 2)."""
        radii = shapely.maximum_inscribed_circle(shapely.from_wkb(self.zones), self.cells.size)
        return shapely.get_coordinates(radii)[::2]

    def resolve_target(self, target: str | None) -> str:
        """Return the mapped property that `target` names. It may be None if there is only one."""
        if target is None and len(self.layers) == 1:
            return next(iter(self.layers))
        return _resolve_property(target or "", list(self.layers), "target")


def check_options(survey: Survey, options: MapOptions) -> None:
    """Raise `InputError` for invalid `options` before the slow kriging step."""
    _select_zoning_targets(survey, options)
    compute_stocks(survey, options)
    area = shapely.from_wkb(survey.outline).area / M2_PER_HECTARE
    if options.least_area and options.least_area > area:
        raise InputError(
            "zones_too_large",
            f"least_area is {options.least_area:g} ha, and the whole field has {area:.3g} ha.",
        )


def create_map(
    survey: Survey,
    options: MapOptions,
    calibration: Calibration,
    prediction_options: PredictionOptions,
) -> FieldMap:
    """Krige each property, divide the field into zones, and estimate their means and stocks.

    Args:
        survey: The readings and the raster grid.
        options: Zoning and carbon stock options.
        calibration: The model that predicted the readings.
        prediction_options: The coverage of the intervals, and the reporting rules.
    """
    cells, area, centres = survey.cells, shapely.from_wkb(survey.outline), survey.cells.centres
    nearest_readings = KDTree(survey.places).query(centres)[1]
    layers, surfaces = {}, {}
    for name, surveyed in survey.properties.items():
        layers[name], surfaces[name] = _krige_property(survey, name, surveyed, nearest_readings)
    zoning_values = np.column_stack(
        [layers[name].values for name in _select_zoning_targets(survey, options)]
    )
    min_zone_area = M2_PER_HECTARE * (options.least_area or 0) or area.area / options.zones / 4
    cell_zones, polygons = find_zones(cells, area, zoning_values, options.zones, min_zone_area)
    masks = [np.ones(len(centres), bool), *(cell_zones == zone for zone in range(len(polygons)))]

    def estimate_means(surface: KrigedSurface) -> list[MeanEstimate]:
        return [surface.estimate_mean(mask, prediction_options.coverage) for mask in masks]

    means = {name: estimate_means(surface) for name, surface in surfaces.items()}
    stocks, stock_means = compute_stocks(survey, options), {}
    for name, stock in stocks.items():
        if stock.factor is None:
            surface = _krige_property(survey, "stock", stock.surveyed, nearest_readings)[1]
            stock_means[name] = estimate_means(surface)
        else:
            stock_means[name] = [mean.scale_by(stock.factor) for mean in means[name]]
    field_means, *zone_means = _apply_reporting_rules(
        means, stock_means, calibration, prediction_options
    )
    summary = MapSummary(
        targets={
            name: MappedProperty(
                **dict(mean),
                cores=surfaces[name].core_count,
                core_adjustment=mean.mean - layers[name].values.mean(),
                classes=compute_class_limits(layers[name].values),
                stock_basis=stocks[name].basis if name in stocks else None,
            )
            for name, mean in field_means.items()
        },
        zones=[
            Zone(zone=zone + 1, area_ha=polygon.area / M2_PER_HECTARE, targets=zone_means[zone])
            for zone, polygon in enumerate(polygons)
        ],
        layer=format_names(str(layer) for layer in survey.layers if layer.is_stated) or None,
        area_ha=area.area / M2_PER_HECTARE,
        cell_size=cells.size,
        crs=f"EPSG:{cells.epsg}",
        coverage=prediction_options.coverage,
        readings=survey.counts,
        warnings=[
            *make_version_warnings(calibration, prediction_options),
            *survey.warnings,
            *_make_zone_warnings(len(polygons), options.zones),
        ],
    )
    zones = [polygon.wkb_hex for polygon in polygons]
    return FieldMap(cells=cells, layers=layers, zones=zones, summary=summary)


def _krige_property(
    survey: Survey, name: str, surveyed: SurveyedProperty, nearest_readings: Ints
) -> tuple[RasterLayer, KrigedSurface]:
    centres = survey.cells.centres
    kriging = KrigingModel.fit(survey.places, surveyed.values, survey.gap)
    values, variances = kriging.predict(centres)
    # Kriging can overshoot, and no reading supports a value outside the readings' range.
    values = values.clip(surveyed.values.min(), surveyed.values.max())
    calibration_errors = surveyed.errors[nearest_readings]
    # A reading's noise is both in the nugget and in the calibration's error, so it counts once.
    errors = np.sqrt(variances + np.maximum(kriging.nugget, calibration_errors**2))
    variances += kriging.nugget
    reading_count = kriging.count_independent_errors(len(survey.places))
    surface = KrigedSurface(
        centres,
        values,
        variances,
        calibration_errors,
        reading_count,
        surveyed.values[nearest_readings],
        surveyed.cores,
        survey.strata,
        is_signed(name, surveyed.unit),
    )
    return RasterLayer(values=values, errors=errors), surface


def _apply_reporting_rules(
    means: dict[str, list[MeanEstimate]],
    stocks: dict[str, list[MeanEstimate]],
    calibration: Calibration,
    prediction_options: PredictionOptions,
) -> list[dict[str, PropertyMean]]:
    """Format the means of the field and of each zone under the rules for a sample's values."""
    estimates = {}
    for name, region_means in means.items():
        value, lower, upper = np.array(
            [(mean.mean, mean.lower, mean.upper) for mean in region_means]
        ).T
        unit, status = calibration.description.targets[name].unit, np.full(len(region_means), OK)
        estimates[name] = Estimate(unit, value, lower, upper, value, status, np.empty(0), {})
    reported = apply_reporting_rules(calibration, Estimates(estimates), prediction_options.rules)
    return [
        {
            name: PropertyMean(
                **dict(mean),
                unit=estimates[name].unit,
                reported=reported[name].value[row],
                reported_lower=reported[name].lower[row],
                reported_upper=reported[name].upper[row],
                stock=stocks[name][row] if name in stocks else None,
            )
            for name, mean in zip(means, row_means, strict=True)
        }
        for row, row_means in enumerate(zip(*means.values(), strict=True))
    ]


def _select_zoning_targets(survey: Survey, options: MapOptions) -> list[str]:
    names = list(survey.properties)
    return [_resolve_property(options.zone_by, names, "zone_by")] if options.zone_by else names


def _resolve_property(requested_name: str, names: list[str], option: str) -> str:
    if (name := find_property(requested_name, names)) is None:
        raise InputError("unknown_target", f"Set {option} to one of: {', '.join(names)}.")
    return name


def _make_zone_warnings(zone_count: int, requested_count: int) -> list[Reason]:
    if zone_count == requested_count:
        return []
    cause = (
        "separate plots cannot share a zone, however small they are"
        if zone_count > requested_count
        else "no further zone is both distinct and as large as least_area"
    )
    message = f"The map has {zone_count} zones instead of {requested_count}: {cause}."
    return [Reason(code="zone_count", message=message)]
