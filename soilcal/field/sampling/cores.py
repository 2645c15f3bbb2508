"""Pairing of cores' laboratory values with the surrounding readings, to build a dataset."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from soilcal.core.dataset import SAME_SOIL_COLUMN, Column, Dataset
from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats, Ints, Mask
from soilcal.core.results import Reason
from soilcal.datasets.averaging import average_scans
from soilcal.field.geometry.geodesy import PointIndex
from soilcal.field.sampling.core_layers import are_stacked, match_layer
from soilcal.field.sampling.site_names import SitePosition, normalize_site_name
from soilcal.field.sampling.sites import FieldReadings
from soilcal.formats.identity import group_samples
from soilcal.formats.limits import Limits
from soilcal.formats.scans import Columns, format_names, make_warnings
from soilcal.formats.tables.headers import (
    EAST_HEADER,
    NORTH_HEADER,
    SECONDARY_ID_HEADER,
    match_headers,
)
from soilcal.formats.tables.metadata.coordinates import read_coordinates
from soilcal.formats.tables.metadata.layers import (
    Layer,
    find_layer_columns,
    read_layers,
    select_layer,
)
from soilcal.formats.tables.metadata.sample_keys import SampleKey, read_sample_keys
from soilcal.formats.tables.sample_columns import parse_sample_columns
from soilcal.formats.tables.spectra.bands import MIN_SPECTRUM_BANDS, find_bands
from soilcal.formats.tables.table import Table
from soilcal.model.calibration import Calibration
from soilcal.model.description import ListedSample, TargetDiagnostics

MAX_LISTED_SITES = 1000


class PairedCores(NamedTuple):
    dataset: Dataset
    warnings: list[Reason]
    left_out: list[ListedSample]


class CoreTable:
    """A laboratory's table. A row without coordinates gets those of the proposed site it names."""

    def __init__(
        self,
        table: Table,
        proposed_sites: Mapping[str, SitePosition],
        id_column: str | None = None,
        crs: str | None = None,
        run_crs: str | None = None,
    ) -> None:
        self.columns, self.warnings = _drop_spectra(table), table.warnings
        for header in find_layer_columns(self.columns):
            if not any(self.columns[header]):
                del self.columns[header]
        self.coordinates = np.full((len(table), 2), np.nan)
        label_header = table.find_id_column(id_column) or _find_label_column(self.columns)
        if match_headers(EAST_HEADER, self.columns) and match_headers(NORTH_HEADER, self.columns):
            self.coordinates = _parse_coordinates(self.columns, crs, run_crs)
        elif not id_column:
            label_header = _find_site_name_column(self.columns, proposed_sites)
        self.labels = self.columns.pop(label_header) if label_header else [""] * len(table)
        for row in np.flatnonzero(np.isnan(self.coordinates[:, 0])):
            if (name := normalize_site_name(self.labels[row])) in proposed_sites:
                self.labels[row], self.coordinates[row] = name, proposed_sites[name][:2]
        if np.isnan(self.coordinates).all():
            raise InputError(
                "coordinates_required",
                "The table needs columns named longitude and latitude, or a column of the names "
                f"of this run's proposed sites: {format_names(proposed_sites) or 'none yet'}.",
            )


def pair_cores(
    field: FieldReadings,
    table: CoreTable,
    radius: float,
    units: Mapping[str, str],
    limits: Limits,
    layer: str | None = None,
) -> PairedCores:
    """Pair each core with the mean spectrum of its layer's readings within `radius` metres.

    Args:
        field: The run's readings.
        table: The cores' laboratory values and coordinates.
        radius: The maximum distance from a core to its readings, in metres.
        units: The unit of each property whose header has none.
        limits: Size limits for the spectra that are loaded.
        layer: Selects one layer of the cores, and is the default for cores without one.

    Raises:
        InputError: If no core has a usable reading, or the layers are ambiguous.
    """
    columns, in_layer = _resolve_layers(field, table, layer)
    keys = read_sample_keys(columns, len(table.labels))
    labels = [label or f"row {row}" for row, label in enumerate(table.labels, 1)]
    sites = _group_core_rows(labels, keys)
    sites_by_layer: dict[Layer, dict[str, list[int]]] = {}
    for site, site_rows in sites.items():
        if in_layer[site_rows].any():
            row_layers = (keys[row].layer for row in site_rows)
            site_layer = max(row_layers, key=lambda row_layer: len(str(row_layer)))
            sites_by_layer.setdefault(site_layer, {})[site] = site_rows
    readings_by_site, donor_sites = _assign_readings_by_layer(
        field, table.coordinates, sites_by_layer, radius
    )
    readings_by_site = {site: readings_by_site[site] for site in sites if site in readings_by_site}
    limits.check(values=sum(map(len, readings_by_site.values())) * len(field.grid))
    if not readings_by_site:
        layers = format_names(str(layer) for layer in field.layers if layer.is_stated)
        raise InputError(
            "no_readings_near_sites",
            f"No site has a usable reading within {radius:g} m. Check the coordinates and their "
            "crs, or increase radius."
            + (f" A core must also be from a layer of the run: {layers}." if layers else ""),
        )
    rows, inverse = np.unique(np.hstack(list(readings_by_site.values())), return_inverse=True)
    reading_counts = [*map(len, readings_by_site.values())]
    reading_sites = np.repeat(list(readings_by_site), reading_counts).tolist()
    means = average_scans(reading_sites, field.load_spectra(rows).select_rows(inverse))
    paired = {site: sites[site] for site in readings_by_site}
    sample_columns = parse_sample_columns(columns, paired, units)
    positions = np.array([np.nanmedian(table.coordinates[paired[site]], axis=0) for site in paired])
    numbers = {
        "readings_averaged": _make_column(reading_counts, "flag"),
        "longitude": _make_column(positions[:, 0], "coordinate"),
        "latitude": _make_column(positions[:, 1], "coordinate"),
    }
    texts = {name: cells for name, cells in sample_columns.texts.items() if name not in numbers}
    for name, column in sample_columns.numbers.items():
        numbers.setdefault(name, column)
    for header in find_layer_columns(sample_columns.numbers):  # A layer's number is not a property.
        numbers[header] = numbers[header].model_copy(update={"role": "flag"})
    # The layers of one core stay together in validation, as do cores that share readings.
    groups = [labels[sites[donor_sites.get(site, site)][0]] for site in paired]
    if len(set(groups)) < len(groups):
        texts[SAME_SOIL_COLUMN] = groups
    dataset = Dataset(ids=list(paired), spectra=means.spectra, numbers=numbers, texts=texts)
    warnings, left_out = [*table.warnings, *sample_columns.warnings], []
    excluded: dict[tuple[str, str], list[str]] = {}
    for site, site_rows in sites.items():
        if site in readings_by_site:
            continue
        if np.isnan(table.coordinates[site_rows]).all():
            cause = "unknown_sites", "no position, and no proposed site's name"
        elif not in_layer[site_rows].any():
            cause = "other_layer", f"a layer other than {layer}"
        elif not any(match_layer(keys[row].layer, field.layers).any() for row in site_rows):
            cause = "other_layer", "no layer that matches a layer of the run"
        else:
            cause = "sites_without_readings", f"no usable reading of soil within {radius:g} m"
        excluded.setdefault(cause, []).append(site)
    for (code, reason), names in excluded.items():
        name_list = format_names(names, MAX_LISTED_SITES)
        message = f"Cores with {reason} were left out ({len(names)}): {name_list}."
        warnings.append(Reason(code=code, message=message))
        left_out += [ListedSample(id=name, reason=reason) for name in names[:MAX_LISTED_SITES]]
    summary = "Readings that are not soil (dark, a reference panel or noise) were not used"
    warnings += make_warnings("not_soil", summary, field.non_soil_ids)
    summary = "Sites that use a neighbour's readings, and share its validation fold"
    warnings += make_warnings("sites_overlap", summary, list(donor_sites))
    inconsistent_sites = [
        site
        for site, scan_rows in zip(readings_by_site, means.rows, strict=True)
        if means.disagreeing[scan_rows].any()
    ]
    summary = "Sites with an outlying reading"
    warnings += make_warnings("replicates_disagree", summary, inconsistent_sites)
    return PairedCores(dataset, warnings, left_out)


def read_dataset_coordinates(dataset: Dataset, crs: str | None) -> Floats:
    """Return each sample's longitude and latitude (samples, 2); NaN if it has no position.

    Raises:
        InputError: If there are no coordinate columns, or they are projected and not in `crs`.
    """
    names = [name for name, column in dataset.numbers.items() if column.role == "coordinate"]
    return _parse_coordinates({name: dataset.get_labels(name) for name in names}, None, crs)


def get_observed_values(dataset: Dataset, calibration: Calibration, target: str) -> Floats:
    """Return each sample's laboratory value of `target`, in the calibration's unit."""
    return dataset.get_target(target).to_unit(target, calibration.predictors[target].unit).values


def get_held_out_values(diagnostics: TargetDiagnostics) -> dict[str, float]:
    """Return, by sample id, the held-out predictions that the intervals were computed from."""
    samples = diagnostics.random_held_out or diagnostics.held_out
    return {sample.id: sample.predicted for sample in samples}


def _parse_coordinates(columns: Columns, crs: str | None, run_crs: str | None) -> Floats:
    """Parse coordinates to degrees. Without `crs`, projected coordinates are in `run_crs`."""
    if run_crs and not crs:
        with suppress(InputError):
            return np.column_stack(read_coordinates(columns))
    return np.column_stack(read_coordinates(columns, crs or run_crs))


def _resolve_layers(
    field: FieldReadings, table: CoreTable, layer: str | None
) -> tuple[Columns, Mask]:
    """Return the table's columns with `layer` as the default layer, and the selected rows."""
    row_count = len(table.labels)
    core_layers = read_layers(table.columns, row_count)
    row_has_layer = np.array([core_layer.is_stated for core_layer in core_layers])
    run_has_layers = any(run_layer.is_stated for run_layer in field.layers)
    if layer is None:
        # Each call raises `layer_required` if there are several layers.
        if not row_has_layer.any():
            select_layer(field.layers, None)
        if not run_has_layers and are_stacked(core_layers, table.coordinates):
            select_layer(core_layers, None)
        return table.columns, np.ones(row_count, bool)
    columns = table.columns
    if not row_has_layer.all():
        select_layer([*field.layers, *core_layers], layer)
        cells = zip(columns.get("layer", [""] * row_count), row_has_layer, strict=True)
        columns = columns | {"layer": [cell if has_layer else layer for cell, has_layer in cells]}
    if not row_has_layer.any():
        return columns, ~row_has_layer
    return columns, select_layer(read_layers(columns, row_count), layer)


def _group_core_rows(labels: list[str], keys: list[SampleKey]) -> dict[str, list[int]]:
    """Group the rows by core. Cores that share a label get ids such as `site-1@30-60 cm`."""
    samples = group_samples(labels, keys)
    label_counts = Counter(labels[rows[0]] for rows in samples)
    cores: dict[str, list[int]] = {}
    for rows in samples:
        core_id, key = labels[rows[0]], keys[rows[0]]
        if label_counts[core_id] > 1:
            core_id += f"@{str(key.layer) or str(key.date) or f'row {rows[0] + 1}'}"
        cores[f"{core_id}@row {rows[0] + 1}" if core_id in cores else core_id] = rows
    return cores


def _assign_readings_by_layer(
    field: FieldReadings,
    coordinates: Floats,
    sites_by_layer: dict[Layer, dict[str, list[int]]],
    radius: float,
) -> tuple[dict[str, Ints], dict[str, str]]:
    """Assign readings separately for each set of cores that match the same layers of the run."""
    groups: dict[bytes, tuple[Layer, dict[str, list[int]]]] = {}
    for layer, sites in sites_by_layer.items():
        groups.setdefault(match_layer(layer, field.layers).tobytes(), (layer, {}))[1].update(sites)
    readings_by_site: dict[str, Ints] = {}
    donor_sites: dict[str, str] = {}
    for layer, sites in groups.values():
        readings = field.get_layer_coordinates(layer)
        group_readings, group_donors = _assign_readings(readings, coordinates, sites, radius)
        readings_by_site |= group_readings
        donor_sites |= group_donors
    return readings_by_site, donor_sites


def _assign_readings(
    readings: Floats, coordinates: Floats, sites: dict[str, list[int]], radius: float
) -> tuple[dict[str, Ints], dict[str, str]]:
    """Assign each reading to at most one site: a shared one would leak between validation folds.

    Returns:
        The reading rows of each site; and, for a site without any, the site whose rows it uses.
    """
    names, row_sites = list(sites), np.full(len(coordinates), -1)
    for site_index, rows in enumerate(sites.values()):
        row_sites[rows] = site_index
    coordinates = np.where(row_sites[:, None] >= 0, coordinates, np.nan)
    nearest_row = PointIndex(coordinates).find_nearest(readings, radius)
    reading_sites = np.append(row_sites, -1)[nearest_row]
    nearest_reading = PointIndex(readings).find_nearest(coordinates, radius)
    order = np.argsort(reading_sites, kind="stable")
    _, *site_readings = np.split(
        order, np.searchsorted(reading_sites[order], np.arange(len(names)))
    )
    readings_by_site, donor_sites = {}, {}
    for (site, rows), reading_rows in zip(sites.items(), site_readings, strict=True):
        if len(reading_rows):
            readings_by_site[site] = reading_rows
        elif (reading := nearest_reading[rows].max()) >= 0:
            readings_by_site[site], donor_sites[site] = (
                site_readings[reading_sites[reading]],
                names[reading_sites[reading]],
            )
    return readings_by_site, donor_sites


def _make_column(values: Floats | list[int], role: str) -> Column:
    return Column(
        values=np.array(values, float), below_limit=np.zeros(len(values), bool), role=role
    )


def _drop_spectra(table: Table) -> Columns:
    """Drop band columns: a run's own file may contain laboratory values and be uploaded again."""
    bands = find_bands(tuple(table.columns))
    band_indices = set(bands.columns if bands and len(bands.columns) >= MIN_SPECTRUM_BANDS else ())
    return {
        name: list(cells)
        for index, (name, cells) in enumerate(table.columns.items())
        if index not in band_indices
    }


def _find_label_column(columns: Columns) -> str | None:
    labels = match_headers(SECONDARY_ID_HEADER, columns)
    return next((name for name in labels if len(set(columns[name])) == len(columns[name])), None)


def _find_site_name_column(columns: Columns, proposed_sites: Mapping[str, SitePosition]) -> str:
    """Return the header of the column that contains the most names of proposed sites."""
    return max(
        columns,
        key=lambda name: sum(normalize_site_name(cell) in proposed_sites for cell in columns[name]),
    )
