"""A dataset's sample keys, and matching a laboratory's rows to its samples by them."""

from collections.abc import Sequence

import numpy as np

from soilcal.core.dataset import Column, Dataset
from soilcal.core.errors import InputError
from soilcal.core.results import Reason
from soilcal.formats.identity import AMBIGUITY_HINT, match_samples
from soilcal.formats.scans import Columns, format_names, make_warnings
from soilcal.formats.tables.cells import parse_number
from soilcal.formats.tables.headers import find_header
from soilcal.formats.tables.metadata.sample_keys import (
    SampleKey,
    find_key_columns,
    format_key_cells,
    read_sample_keys,
)


def read_dataset_keys(dataset: Dataset) -> list[SampleKey]:
    headers = find_key_columns([*dataset.numbers, *dataset.texts])
    return read_sample_keys({name: dataset.get_labels(name) for name in headers}, len(dataset.ids))


def add_key_columns(dataset: Dataset, keys: Sequence[SampleKey], parent: Dataset) -> Dataset:
    """Store each sample's key as columns, except under the name of a property of `parent`."""
    rows = [format_key_cells(key) for key in keys]
    numbers, texts = dict(dataset.numbers), dict(dataset.texts)
    for header in dict.fromkeys(header for row in rows for header in row):
        cells = [row.get(header, "") for row in rows]
        if header in ("longitude", "latitude", "x", "y"):
            values = np.array([parse_number(cell) for cell in cells])
            below_limit = np.zeros(len(rows), dtype=bool)
            numbers.setdefault(
                header, Column(values=values, below_limit=below_limit, role="coordinate")
            )
        elif not find_header(header, parent.properties):
            stored = texts.get(header, [""] * len(rows))
            texts[header] = [old or new for old, new in zip(stored, cells, strict=True)]
    return dataset.copy_with(numbers=numbers, texts=texts)


def match_reference_rows(
    dataset: Dataset, join_ids: Sequence[str], table_ids: Sequence[str], columns: Columns
) -> tuple[dict[str, list[int]], list[Reason]]:
    """Return the table's rows for each of `dataset.ids`, and warnings about unjoined rows.

    `join_ids` has the value that each sample is joined on, and `table_ids` that of each row.
    """
    keys = [
        # A laboratory number that samples with different ids share marks a composite sample.
        key if sample_id.startswith(join_id) else key._replace(position=None)
        for sample_id, join_id, key in zip(
            dataset.ids, join_ids, read_dataset_keys(dataset), strict=True
        )
    ]
    query_ids = [table_id or None for table_id in table_ids]
    matches = match_samples(join_ids, keys, query_ids, read_sample_keys(columns, len(table_ids)))
    rows_by_sample: dict[str, list[int]] = {sample_id: [] for sample_id in dataset.ids}
    for table_row, dataset_rows in sorted(matches.rows.items()):
        for row in dataset_rows:
            rows_by_sample[dataset.ids[row]].append(table_row)
    ambiguous, conflicting = (
        list(dict.fromkeys(table_ids[row] for row in rows))
        for rows in (matches.ambiguous, matches.conflicting)
    )
    if ambiguous and not matches.rows:
        detail = f"These ids each belong to several samples: {format_names(ambiguous, 3)}."
        raise InputError("ambiguous_sample", f"{detail} {AMBIGUITY_HINT}.")
    conflict = "Reference rows whose depth, sampling date or position differs from the spectrum's"
    if conflicting and not matches.rows:
        raise InputError(
            "no_matching_ids", f"{conflict} cannot be joined: {format_names(conflicting)}."
        )
    ambiguity = f"Reference rows that fit several samples were not joined. {AMBIGUITY_HINT}"
    return rows_by_sample, [
        *make_warnings("ambiguous_sample", ambiguity, ambiguous),
        *make_warnings("sample_details_differ", f"{conflict} were not joined", conflicting),
    ]
