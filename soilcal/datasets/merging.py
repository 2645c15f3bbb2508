"""Row-wise merging of datasets into one with unique ids."""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate

import numpy as np

from soilcal.core.dataset import SAME_SOIL_COLUMN, Dataset
from soilcal.core.numerics.arrays import Floats
from soilcal.core.results import Reason
from soilcal.core.spectra import Spectra
from soilcal.datasets.averaging import group_rows_by_id
from soilcal.datasets.joining import (
    align_columns,
    align_spectra,
    fill_missing_values,
    find_covered_bands,
)
from soilcal.datasets.lab_methods import collapse_method_columns, expand_method_columns
from soilcal.datasets.sample_matching import read_dataset_keys
from soilcal.formats.identity import are_compatible
from soilcal.formats.ids import is_row_number
from soilcal.formats.limits import Limits
from soilcal.formats.scans import make_warnings

SOURCE_DATASET_COLUMN, INSTRUMENT_COLUMN = "source_dataset", "instrument"
# In absorbance. Copies of one scan differ by less than this, through rounding and resampling.
MAX_SAME_SCAN_DISTANCE = 1e-4


def merge_datasets(
    parents: Mapping[str, Dataset], mix_methods: bool, limits: Limits
) -> tuple[Dataset, list[Reason]]:
    """Merge `parents` in the first one's signal, units and names. Duplicate scans are kept once."""
    parts = [
        expand_method_columns(
            dataset.copy_with(
                texts={SOURCE_DATASET_COLUMN: [name] * len(dataset.ids)} | dataset.texts
            )
        )
        for name, dataset in parents.items()
    ]
    merged, warnings = concatenate_datasets(parts, limits)
    merged, duplicate_warnings = deduplicate_samples(
        merged, SOURCE_DATASET_COLUMN, lambda distance, _: distance < MAX_SAME_SCAN_DISTANCE
    )
    return collapse_method_columns(
        merged, mix_methods, parents.values()
    ), warnings + duplicate_warnings


def concatenate_datasets(parts: Sequence[Dataset], limits: Limits) -> tuple[Dataset, list[Reason]]:
    """Concatenate rows on the first axis, or on the sparsest if a part covers under half of it."""
    spectra = [part.spectra for part in parts]
    grid, signal = spectra[0].grid, spectra[0].signal
    if any(
        part_spectra.grid != grid and find_covered_bands(grid, part_spectra.grid).mean() < 0.5
        for part_spectra in spectra
    ):
        grid = min((part_spectra.grid for part_spectra in spectra), key=len)
    spectra, warnings = align_spectra(spectra, grid, signal, limits)
    values = np.concatenate([part_spectra.values for part_spectra in spectra])
    instruments = {part.instrument for part in parts}
    combined = Dataset(
        ids=[sample for part in parts for sample in part.ids],
        spectra=Spectra(values=values, grid=spectra[0].grid, signal=signal),
        numbers={},
        instrument=parts[0].instrument if len(instruments) == 1 else None,
        lineage=list(dict.fromkeys(entry for part in parts for entry in part.lineage)),
        id_column=parts[0].id_column,
        repeat_scans=parts[0].repeat_scans,
    )
    for part, end in zip(parts, accumulate(len(part.ids) for part in parts), strict=True):
        size = len(part.ids)
        if part.instrument and not combined.instrument:
            part = part.copy_with(texts={INSTRUMENT_COLUMN: [part.instrument] * size} | part.texts)
        rows = np.pad(np.arange(size), (end - size, len(values) - end), constant_values=-1)
        combined = fill_missing_values(combined, align_columns(part, rows, combined))[0]
    if len(instrument_names := sorted(filter(None, instruments))) > 1:
        warnings += make_warnings(
            "instruments_mixed", "The spectra come from several instruments", instrument_names
        )
    return combined, warnings


def deduplicate_samples(
    dataset: Dataset, source_column: str, is_duplicate: Callable[[float, int], bool]
) -> tuple[Dataset, list[Reason]]:
    """Resolve repeated ids, by merging duplicate rows and renaming the others.

    A duplicate fills the missing values of the earlier row. Any other row gets `@` and its cell of
    `source_column` appended to its id. Rows that differ in instrument, depth, sampling date or
    position are never duplicates.

    `is_duplicate` receives the distance between two spectra in absorbance, and whether their values
    agree (1), differ (-1) or have no property in common (0).
    """
    ids, count = list(dataset.ids), len(dataset.ids)
    values = (
        np.array([column.values for column in dataset.properties.values()]).reshape(-1, count).T
    )
    instruments = dataset.texts.get(INSTRUMENT_COLUMN, [""] * count)
    soils = list(dataset.texts.get(SAME_SOIL_COLUMN, [""] * count))
    sources, used_ids, renamed = dataset.texts[source_column], set(ids), []
    base_ids = [
        sample.removesuffix(f"@{source}") for sample, source in zip(ids, sources, strict=True)
    ]
    keys, shared_ids = read_dataset_keys(dataset), set(soils)
    duplicates: dict[int, list[int]] = {}
    for sample, (first_row, *later_rows) in group_rows_by_id(base_ids).items():
        retained_rows = [first_row]
        if sample in shared_ids:
            soils[first_row] = soils[first_row] or sample
        for row in later_rows:
            candidates = [
                (retained_row, _compare_values(values[retained_row], values[row]))
                for retained_row in retained_rows
            ]
            for retained_row, agreement in candidates:
                is_compatible = len({instruments[retained_row], instruments[row]} - {""}) < 2
                is_compatible = is_compatible and are_compatible(keys[retained_row], keys[row])
                if is_compatible and is_duplicate(
                    _compute_distance(dataset.spectra, retained_row, row), agreement
                ):
                    duplicates.setdefault(retained_row, []).append(row)
                    break
            else:
                if any(ids[retained_row] == ids[row] for retained_row in retained_rows):
                    while ids[row] in used_ids:
                        ids[row] += f"@{sources[row]}"
                    used_ids.add(ids[row])
                    renamed.append(ids[row])
                retained_rows.append(row)
                for retained_row, agreement in candidates:
                    is_resampled = not are_compatible(keys[retained_row], keys[row])
                    if (agreement > 0 or is_resampled) and not is_row_number(sample):
                        soils[row] = soils[retained_row] = soils[retained_row] or sample
    texts = dataset.texts | ({SAME_SOIL_COLUMN: soils} if any(soils) else {})
    dataset, differing = _merge_duplicates(dataset.copy_with(ids=ids, texts=texts), duplicates)
    merged_ids = [ids[row] for row in duplicates]
    return dataset, [
        *make_warnings(
            "ids_renamed",
            "Samples with a conflicting id have their source's name appended",
            renamed,
        ),
        *make_warnings("samples_repeated", "Duplicate samples were merged", merged_ids),
        *make_warnings(
            "values_kept", "Where duplicates have different values, the first was kept", differing
        ),
    ]


def _compare_values(first_values: Floats, second_values: Floats) -> int:
    in_both = ~np.isnan(first_values + second_values)
    return int(in_both.any()) * (
        1 if (first_values[in_both] == second_values[in_both]).all() else -1
    )


def _compute_distance(spectra: Spectra, first_row: int, second_row: int) -> float:
    differences = np.abs(
        np.diff(
            spectra.select_rows(np.array([first_row, second_row])).to_signal("absorbance").values,
            axis=0,
        )
    )
    return (
        float(np.median(differences[has_value]))
        if (has_value := ~np.isnan(differences)).any()
        else np.inf
    )


def _merge_duplicates(
    dataset: Dataset, duplicates: dict[int, list[int]]
) -> tuple[Dataset, list[str]]:
    """Drop the duplicate rows, after using them to fill missing values in the retained rows."""
    if not duplicates:
        return dataset, []
    dropped_rows = [row for rows in duplicates.values() for row in rows]
    retained_rows = np.setdiff1d(np.arange(len(dataset.ids)), dropped_rows)
    merged, conflicts = dataset.select_rows(retained_rows), []
    for rank in range(max(map(len, duplicates.values()))):
        rows = np.array(
            [[*duplicates.get(row, [])[rank:], -1][0] for row in retained_rows.tolist()]
        )
        merged, differing = fill_missing_values(merged, align_columns(dataset, rows, merged))
        conflicts += [
            f"{merged.ids[row]} ({name})"
            for name, mask in differing.items()
            for row in np.flatnonzero(mask)
        ]
    return merged, conflicts
