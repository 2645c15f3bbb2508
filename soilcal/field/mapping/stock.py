"""Carbon stock in t/ha: carbon × bulk density × thickness of the sampled layer, per reading."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats
from soilcal.core.property_names import NUTRIENT, PH, is_amount, is_signed, normalize_name
from soilcal.core.units import UNIT_SIZES, find_property, get_conversion_factor, normalize_unit
from soilcal.field.mapping.density import DensityEstimate, find_density_name, get_density_factor
from soilcal.field.mapping.schemas import MapOptions, StockBasis
from soilcal.field.mapping.survey import Cores, Survey, SurveyedProperty
from soilcal.field.sampling.core_layers import get_depth_range, is_depth_range
from soilcal.formats.scans import format_names
from soilcal.formats.tables.headers import normalize_header
from soilcal.formats.tables.metadata.layers import CM_PER_UNIT, Layer

# One centimetre of soil is 100 m³ per hectare.
CUBIC_METRES_PER_HA_CM = 100
# Allows for inches rounded to centimetres: 12 in is 30.48 cm.
DEPTH_TOLERANCE = 0.02
CARBON_PATTERN = re.compile(
    r"(soil |total )*(s?oc|toc|tc|ct|c|c ?(org|iso)|(org(anic)? )(c|carbon)|carbon)( .*)?"
)
CARBON_RATIO_PATTERN = re.compile(r".*\b(n|ratio)\b.*")
INORGANIC_CARBON_PATTERN = re.compile(r"[st]?ic|.*\binorganic (c|carbon)\b.*|(c|carbon) inorganic")
ORGANIC_MATTER_PATTERN = re.compile(
    r".*\b(s?om|mo|matter|humus|loi|ignition|substanz|mati[eè]re)\b.*"
)


@dataclass(frozen=True)
class CarbonStock:
    """One property's stock. `factor` is t/ha per unit of carbon, if one value fits all readings."""

    surveyed: SurveyedProperty
    factor: float | None
    basis: StockBasis


def compute_stocks(survey: Survey, options: MapOptions) -> dict[str, CarbonStock]:
    """Compute the stock of each carbon property.

    Raises:
        InputError: If `options` request a stock and its depth, density or unit is missing. If they
            request none, the result is empty instead.
    """
    try:
        names = _select_carbon(list(survey.properties), options.carbon)
        return {name: _compute_stock(survey, name, options) for name in names}
    except InputError:
        if options.depth_cm or options.bulk_density or options.carbon:
            raise
        return {}


def _is_carbon(name: str) -> bool:
    text = normalize_header(name)
    is_excluded = CARBON_RATIO_PATTERN.fullmatch(text) or "inorganic" in text or is_signed(name)
    return bool(CARBON_PATTERN.fullmatch(text)) and not is_excluded


def _can_be_carbon(name: str) -> bool:
    """Return False if `name` is recognized as another property."""
    text = normalize_name(name)
    if _is_carbon(name) or INORGANIC_CARBON_PATTERN.fullmatch(text):
        return True
    first_word = text.partition(" ")[0]
    return not (
        is_amount(name)
        or is_signed(name)
        or (is_amount(first_word) and first_word not in ("soil", "total", "organic"))
        or any(
            pattern.fullmatch(text)
            for pattern in (ORGANIC_MATTER_PATTERN, CARBON_RATIO_PATTERN, NUTRIENT, PH)
        )
    )


def _select_carbon(names: list[str], requested: str | None) -> list[str]:
    candidates = [name for name in names if _can_be_carbon(name)]
    if requested is None:
        if carbon_names := [name for name in names if _is_carbon(name)]:
            return carbon_names
        problem = "A stock needs a property that is carbon."
    elif (name := find_property(requested, names)) is None:
        problem = f"carbon={requested!r} is not a property of this map."
    elif name in candidates:
        return [name]
    else:
        problem = f"carbon={requested!r} is not carbon."
    if candidates:
        advice = f"Set carbon to the one that is carbon, if any, of: {format_names(candidates)}."
    else:
        advice = "The model predicts no carbon: calibrate one on laboratory carbon values."
    if any(ORGANIC_MATTER_PATTERN.fullmatch(normalize_name(name)) for name in names):
        advice += " Organic matter is only about half carbon, and cannot replace it."
    raise InputError("carbon_required", f"{problem} {advice}")


def _compute_stock(survey: Survey, name: str, options: MapOptions) -> CarbonStock:
    carbon = survey.properties[name]
    kind = UNIT_SIZES.get(normalize_unit(carbon.unit or ""), (None,))[0]
    if kind not in ("mass fraction", "mass per volume"):
        raise InputError(
            "unit_required",
            f"A stock needs {name!r} in a unit such as % or g/kg, and it has "
            f"{carbon.unit or 'none'}. Calibrate again with its unit.",
        )
    thickness, depth_source = _resolve_thickness(survey, carbon.cores, options.depth_cm)
    needs_density = kind == "mass fraction"
    if needs_density:
        density = _estimate_density(survey, carbon, options.bulk_density)
    else:
        density = DensityEstimate(np.ones(len(thickness)), np.zeros(len(thickness)), [])
    scales = CUBIC_METRES_PER_HA_CM * thickness
    scales *= get_conversion_factor(name, carbon.unit, "kg/kg" if needs_density else "t/m3")
    factors = scales * density.values
    cores, is_uniform = carbon.cores, density.is_constant and not np.ptp(factors)
    if cores and len(cores.observed):
        nearest = KDTree(survey.places).query(cores.places)[1]
        observed_factors = factors[nearest]
        if needs_density and cores.bulk_density is not None:
            measured = scales[nearest] * cores.bulk_density
            observed_factors = np.where(np.isnan(measured), observed_factors, measured)
        is_uniform = is_uniform and np.allclose(observed_factors, factors[0])
        cores = cores.scale_values(observed_factors, factors[nearest])
    surveyed = SurveyedProperty(
        unit="t/ha",
        values=factors * carbon.values,
        errors=np.hypot(factors * carbon.errors, scales * density.errors * carbon.values),
        cores=cores,
    )
    basis = StockBasis(depth=depth_source, bulk_density="; ".join(density.sources) or None)
    return CarbonStock(surveyed, float(factors[0]) if is_uniform else None, basis)


def _estimate_density(
    survey: Survey, carbon: SurveyedProperty, default_density: float | None
) -> DensityEstimate:
    """Take each reading's density from the first source that has one."""
    unknown = np.full(len(carbon.values), np.nan)
    measured = unknown if survey.bulk_density is None else survey.bulk_density
    density = DensityEstimate(unknown, unknown, [])
    density.fill_missing(measured, 0, "measured")
    if name := find_density_name(survey.properties):
        predicted = survey.properties[name]
        factor = get_density_factor(name, predicted.unit, predicted.values)
        density.fill_missing(factor * predicted.values, factor * predicted.errors, "predicted")
    # The cores may be among the readings, so the two are not pooled.
    density.fill_from_carbon(carbon.values, carbon.values, measured)
    if carbon.cores and carbon.cores.bulk_density is not None:
        density.fill_from_carbon(carbon.values, carbon.cores.observed, carbon.cores.bulk_density)
    if default_density:
        density.fill_missing(default_density, 0, f"{default_density:g} g/cm³, taken as exact")
    density.check_complete()
    return density


def _resolve_thickness(
    survey: Survey, cores: Cores | None, depth_cm: float | None
) -> tuple[Floats, str]:
    """Return each reading's thickness in cm, and a description of its source.

    The readings' own depth range comes first, then that of this field's cores. `depth_cm` is used
    only if neither has one, and must otherwise agree.
    """
    row_count = len(survey.places)
    core_layers = list(dict.fromkeys(cores.layers)) if cores else []
    if survey.layer_indices is not None and any(map(is_depth_range, survey.layers)):
        thickness, ranges = _measure_layers(survey.layers, depth_cm)
        thickness = thickness[survey.layer_indices]
        if np.isnan(thickness).any():
            thickness = _get_common_thickness(thickness, ranges, row_count)
        return thickness, f"{ranges}, from the samples"
    if any(map(is_depth_range, core_layers)):
        thickness, ranges = _measure_layers(core_layers, depth_cm)
        return _get_common_thickness(thickness, ranges, row_count), f"{ranges}, from the cores"
    # A single depth may be the length of a core or the position of a probe.
    layers = [layer for layer in (*survey.layers, *core_layers) if get_depth_range(layer)]
    depths = [layer.top if layer.bottom is None else layer.bottom for layer in layers]
    if depth_cm and all(depth and _is_within_tolerance(depth, depth_cm) for depth in depths):
        return np.full(row_count, depth_cm), f"{depth_cm:g} cm, as entered"
    if not layers:
        raise InputError(
            "depth_required",
            "A stock needs the sampled depth, and the samples state none. Give them "
            "depth_top_cm and depth_bottom_cm, or set depth_cm to the thickness that was sampled.",
        )
    raise InputError(
        "depth_conflict" if depth_cm else "depth_required",
        f"The samples state the depth {format_names(dict.fromkeys(map(str, layers)))}, which is "
        "not a range, and a stock is not extrapolated. Give them depth_top_cm and depth_bottom_cm, "
        "or set depth_cm to their depth if they were taken from the surface down to it.",
    )


def _is_within_tolerance(thickness_cm: float, depth_cm: float) -> bool:
    return abs(thickness_cm - depth_cm) <= DEPTH_TOLERANCE * depth_cm


def _measure_layers(layers: Sequence[Layer], depth_cm: float | None) -> tuple[Floats, str]:
    """Return each layer's thickness in cm (NaN unless it is a range), and the ranges as text."""
    thickness = np.full(len(layers), np.nan)
    for index, layer in enumerate(layers):
        if not is_depth_range(layer):
            continue
        extent = (layer.bottom or 0) - (layer.top or 0)
        if not layer.has_unit and depth_cm is None:
            raise InputError(
                "depth_required",
                f"The samples' depth {layer} has no unit. Set depth_cm to its thickness in cm.",
            )
        candidates = [extent] if layer.has_unit else [extent * cm for cm in CM_PER_UNIT.values()]
        if depth_cm and not any(_is_within_tolerance(cm, depth_cm) for cm in candidates):
            advice = "Omit depth_cm" if layer.has_unit else "Set depth_cm to that thickness in cm"
            raise InputError(
                "depth_conflict",
                f"depth_cm is {depth_cm:g}, but the samples are from {layer}, and a stock is not "
                f"extrapolated. {advice} to get the stock of the sampled layer.",
            )
        thickness[index] = extent if layer.has_unit else depth_cm
    return thickness, format_names(str(layer) for layer in layers if is_depth_range(layer))


def _get_common_thickness(thickness: Floats, ranges: str, row_count: int) -> Floats:
    """Return the thickness that all layers share, for readings without a depth range."""
    if not _is_within_tolerance(np.nanmin(thickness), np.nanmax(thickness)):
        raise InputError(
            "depth_conflict",
            f"A stock needs each reading's thickness, but some state none, and the sampled layers "
            f"differ: {ranges}. Give every reading depth_top_cm and depth_bottom_cm.",
        )
    return np.full(row_count, np.nanmean(thickness))
