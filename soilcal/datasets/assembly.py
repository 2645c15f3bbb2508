"""Assembly of scans into a dataset with one axis and one spectrum per sample."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from soilcal.core.dataset import SAME_SOIL_COLUMN, Dataset
from soilcal.core.errors import InputError
from soilcal.core.grid import Grid
from soilcal.core.results import Reason
from soilcal.datasets.averaging import average_scans, group_rows_by_id
from soilcal.datasets.joining import align_spectra, find_covered_bands, find_most_common_axis
from soilcal.datasets.options import DatasetOptions
from soilcal.datasets.sample_naming import make_sample_names
from soilcal.formats.identity import make_repeated_id_warnings
from soilcal.formats.limits import Limits
from soilcal.formats.scans import Scans, concatenate_scans, make_warnings
from soilcal.formats.tables.metadata.details import read_instruments
from soilcal.formats.tables.metadata.sample_keys import read_sample_keys
from soilcal.formats.tables.sample_columns import parse_sample_columns

# Files with under MINORITY_FRACTION of the scans, or with another axis unit, may shorten the common
# axis by at most MAX_LOST_FRACTION.
MINORITY_FRACTION, MAX_LOST_FRACTION = 0.2, 0.1


def assemble_dataset(
    parts: Sequence[Scans], options: DatasetOptions, limits: Limits
) -> tuple[Dataset, list[Reason]]:
    """Average the scans by sample, and build a dataset with the values in their other columns."""
    parts, warnings = _drop_incompatible_files(parts)
    instruments = _read_instrument_labels(parts)
    scans = parts[0]
    if len(parts) > 1:
        spectra = [part.spectra for part in parts]
        spectra, axis_warnings = align_spectra(spectra, *find_most_common_axis(spectra), limits)
        pairs = zip(parts, spectra, strict=True)
        scans = concatenate_scans(
            [part.model_copy(update={"spectra": group}) for part, group in pairs]
        ).add_warnings(axis_warnings)
    keys = read_sample_keys(scans.columns, len(scans.ids))
    ids = make_sample_names(scans.ids, instruments, keys)
    samples = average_scans(ids, scans.spectra)
    is_retained = np.array([samples.usable[rows].any() for rows in samples.rows])
    if not is_retained.any():
        raise InputError(
            "no_usable_spectra",
            f"No spectrum holds values that can be {scans.spectra.signal}. Check `signal`, and "
            "that the values are not raw counts.",
        )
    rows = {
        sample_id: group
        for sample_id, group, retained in zip(samples.ids, samples.rows, is_retained, strict=True)
        if retained
    }
    columns = parse_sample_columns(scans.columns, rows, options.units)
    source_ids = {sample: scans.ids[group[0]] for sample, group in rows.items()}
    shared_ids = {source_id for sample, source_id in source_ids.items() if sample != source_id}
    if shared_ids:
        columns.texts[SAME_SOIL_COLUMN] = [
            soil_id if soil_id in shared_ids else "" for soil_id in source_ids.values()
        ]
    instrument_names = set(read_instruments(scans, options.instrument))
    dataset = Dataset(
        ids=list(rows),
        spectra=samples.spectra if is_retained.all() else samples.spectra.select_rows(is_retained),
        numbers=columns.numbers,
        texts=columns.texts,
        instrument=instrument_names.pop() if len(instrument_names) == 1 else None,
        id_column=scans.id_column,
        repeat_scans=samples.replicates.take_subset() if samples.replicates else None,
    )
    warnings += [*scans.warnings, *columns.warnings]
    unusable, disagreeing = (
        [f"{ids[row]} (row {row + 1})" for row in np.flatnonzero(mask)]
        for mask in (~samples.usable, samples.disagreeing)
    )
    repeated = [sample for sample, group in rows.items() if len(group) > 1]
    signal = dataset.spectra.signal
    warnings += make_warnings(
        "unusable_scan", f"Scans whose values are not plausible as {signal} were dropped", unusable
    )
    warnings += make_warnings(
        "replicates_averaged", "Samples averaged from several scans", repeated
    )
    warnings += make_warnings(
        "replicates_disagree", "Scans that differ from the other scans of their sample", disagreeing
    )
    warnings += _make_split_warnings(scans.ids, instruments, ids)
    if signal == "reflectance_percent" and np.nanmedian(dataset.spectra.values[:100]) < 1:
        message = "Most values are below 1 %. If they are fractions, set signal to reflectance."
        warnings.append(Reason(code="signal_doubtful", message=message))
    return dataset, warnings


def _drop_incompatible_files(parts: Sequence[Scans]) -> tuple[Sequence[Scans], list[Reason]]:
    """Drop the files that would truncate the common axis, if they hold a minority of the scans."""
    main_grid = find_most_common_axis([part.spectra for part in parts])[0]
    total = sum(len(part.ids) for part in parts)
    counts: dict[Grid, int] = {}
    for part in parts:
        counts[part.spectra.grid] = counts.get(part.spectra.grid, 0) + len(part.ids)

    def is_incompatible(grid: Grid) -> bool:
        lost_fraction = 0 if grid == main_grid else 1 - find_covered_bands(main_grid, grid).mean()
        is_atypical = grid.unit != main_grid.unit or counts[grid] < MINORITY_FRACTION * total
        return bool(lost_fraction > (MAX_LOST_FRACTION if is_atypical else 0.5))

    incompatible_grids = set(filter(is_incompatible, counts))
    if not incompatible_grids or 2 * sum(counts[grid] for grid in incompatible_grids) >= total:
        return parts, []
    dropped_parts = [part for part in parts if part.spectra.grid in incompatible_grids]
    message = f"Skipped files whose axis covers too little of the common axis ({main_grid})"
    warnings = [
        warning
        for part in dropped_parts
        for warning in part.warnings
        if warning.code == "unusable_file"
    ]
    warnings += make_warnings(
        "unusable_file", message, [file for part in dropped_parts for file in part.files]
    )
    return [part for part in parts if part.spectra.grid not in incompatible_grids], warnings


def _read_instrument_labels(parts: Sequence[Scans]) -> list[str]:
    """Return each scan's instrument: from a column, else from its file, else one per axis."""
    axes = {
        grid: number
        for number, grid in enumerate(dict.fromkeys(scans.spectra.grid for scans in parts), 1)
    }
    return [
        name or f"axis {axes[part.spectra.grid]}"
        for part in parts
        for name in read_instruments(part, None)
    ]


def _make_split_warnings(
    source_ids: Sequence[str], instruments: Sequence[str], names: Sequence[str]
) -> list[Reason]:
    """Name the samples that share their id, by the reason why they are separate."""
    first_rows = [rows[0] for rows in group_rows_by_id(names).values()]
    samples = [(source_ids[row], instruments[row]) for row in first_rows]
    instrument_counts = Counter(source_id for source_id, _ in set(samples))
    split_names = [names[row] for row in first_rows if instrument_counts[source_ids[row]] > 1]
    message = "Scans of one soil on different instruments were not averaged"
    return make_warnings("instruments_differ", message, split_names) + make_repeated_id_warnings(
        samples
    )
