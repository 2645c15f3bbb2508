"""The calibration samples that are in a mapped field, with their predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from soilcal.core.dataset import Dataset
from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats, Mask
from soilcal.core.results import Reason
from soilcal.core.units import find_property
from soilcal.field.geometry.geodesy import PointIndex
from soilcal.field.mapping.density import read_dataset_density
from soilcal.field.mapping.survey import Cores, GeoreferencedResults
from soilcal.field.sampling.core_diagnostics import CoreDiagnostics
from soilcal.field.sampling.core_layers import (
    are_stacked,
    compare_layers,
    has_several_layers,
    read_dataset_layers,
)
from soilcal.field.sampling.cores import (
    get_held_out_values,
    get_observed_values,
    read_dataset_coordinates,
)
from soilcal.formats.scans import make_warnings
from soilcal.formats.tables.metadata.layers import Layer
from soilcal.model.calibration import Calibration

# A sample further than this from every reading is not from the mapped field.
MAX_CORE_DISTANCE_METRES = 200


def attach_cores(
    results: GeoreferencedResults,
    dataset: Dataset,
    calibration: Calibration,
    core_diagnostics: Mapping[str, CoreDiagnostics],
    crs: str | None,
) -> tuple[GeoreferencedResults, list[Reason]]:
    """Add each property's cores from `dataset` to `results`, with warnings about unused samples.

    `core_diagnostics` is empty unless the results were corrected for position. `crs` is that of the
    results' file, and applies to projected coordinates of `dataset`.
    """
    try:
        coordinates = read_dataset_coordinates(dataset, crs)
    except InputError as error:
        message = (
            "The model's samples do not count for the means, because their coordinates cannot be "
            "placed. If they are from this field, upload their dataset with crs and calibrate again"
        )
        has_coordinates = error.code != "coordinates_required"
        return results, make_warnings(
            "cores_not_located", message, dataset.ids if has_coordinates else []
        )
    is_near = (
        PointIndex(results.coordinates).find_nearest(coordinates, MAX_CORE_DISTANCE_METRES) >= 0
    )
    if not is_near.any():
        return results, []
    ids = np.array(dataset.ids)
    message = "Samples of the model that have no valid position do not count for the means"
    warnings = make_warnings(
        "cores_not_located", message, ids[np.isnan(coordinates[:, 0])].tolist()
    )
    rows, layers = np.flatnonzero(is_near), read_dataset_layers(dataset)
    in_layer, is_unknown = _match_mapped_layer(
        [layers[row] for row in rows], coordinates[rows], results
    )
    message = "Cores whose layer is not comparable with the map's do not count for the means"
    warnings += make_warnings("cores_without_layer", message, ids[rows[is_unknown]].tolist())
    if not len(rows := rows[in_layer]):
        return results, warnings
    estimates = calibration.estimate(dataset.spectra.select_rows(rows), extrapolate=True).targets
    properties = dict(results.properties)
    for name, diagnostics in calibration.diagnostics.targets.items():
        if name not in properties or not find_property(name, dataset.properties):
            continue
        at_readings = _find_nearest_values(results, name, coordinates[rows])
        fitted = at_readings if core_diagnostics else estimates[name].value
        held_out_by_id = (
            core_diagnostics[name].held_out
            if core_diagnostics
            else get_held_out_values(diagnostics)
        )
        held_out = np.array([held_out_by_id.get(dataset.ids[row], np.nan) for row in rows])
        values = get_observed_values(dataset, calibration, name)[rows]
        cores = Cores(
            places=coordinates[rows],
            observed=values,
            held_out=held_out,
            fitted=fitted,
            at_readings=at_readings,
            bulk_density=read_dataset_density(dataset)[rows],
            layers=[layers[row] for row in rows],
        ).select_rows(~np.isnan(values + held_out + fitted + at_readings))
        properties[name] = properties[name].model_copy(update={"cores": cores})
    return replace(results, properties=properties), warnings


def _match_mapped_layer(
    core_layers: Sequence[Layer], coordinates: Floats, results: GeoreferencedResults
) -> tuple[Mask, Mask]:
    """Flag the cores that are from the mapped layer, and those whose layer is undetermined.

    A core whose layer cannot be compared counts if neither side has several layers.
    """
    is_ambiguous = has_several_layers(results.source_layers) or are_stacked(
        core_layers, coordinates
    )
    mapped_layers = set(results.layers)
    comparisons = {
        core_layer: {compare_layers(core_layer, layer) for layer in mapped_layers}
        for core_layer in set(core_layers)
    }
    is_match = np.array([True in comparisons[layer] for layer in core_layers])
    is_unknown = np.array([comparisons[layer] <= {None} for layer in core_layers])
    return is_match | (is_unknown & (not is_ambiguous)), is_unknown & is_ambiguous


def _find_nearest_values(results: GeoreferencedResults, name: str, coordinates: Floats) -> Floats:
    """Return, for each of `coordinates`, the value of the nearest reading that has one."""
    values = results.properties[name].values
    readings = PointIndex(np.where(np.isnan(values)[:, None], np.nan, results.coordinates))
    return np.append(values, np.nan)[readings.find_nearest(coordinates, MAX_CORE_DISTANCE_METRES)]
