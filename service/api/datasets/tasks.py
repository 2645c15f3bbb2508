"""Parsing and derivation of datasets. These functions run in the API's process pool."""

from collections.abc import Mapping, Set

import numpy as np

from models_store.blobs.blob_store import BlobStore
from models_store.registry.datasets import SavedDataset, save_dataset
from models_store.tables.datasets import DatasetRow
from service.api.datasets.schemas import DatasetForm, ReferencesForm
from soilcal.core.dataset import SAME_SOIL_COLUMN, Dataset
from soilcal.core.errors import InputError
from soilcal.datasets.derivation import Correction, DatasetEdits, derive_from_parents
from soilcal.datasets.reading import check_crs_is_used, georeference_table, read_dataset
from soilcal.datasets.references import add_references
from soilcal.formats.limits import Limits
from soilcal.formats.scans import make_warnings
from soilcal.formats.tables.table import read_table


def import_dataset(
    blobs: BlobStore, limits: Limits, form: DatasetForm, check_soil_ids: Set[str]
) -> SavedDataset:
    dataset, warnings = read_dataset(form.file, form.references, form, limits)
    # `same_soil` holds the id of a sample that was renamed after its instrument, date or position.
    pairs = zip(dataset.ids, dataset.texts.get(SAME_SOIL_COLUMN, dataset.ids), strict=True)
    if excluded_ids := [
        name for name, soil_id in pairs if name in check_soil_ids or soil_id in check_soil_ids
    ]:
        if len(excluded_ids) == len(dataset.ids):
            detail = (
                "The files contain only check soils, which datasets exclude. Send them as a batch."
            )
            raise InputError("no_samples_left", detail)
        dataset = dataset.select_rows(np.flatnonzero(~np.isin(dataset.ids, excluded_ids)))
    return save_dataset(
        blobs,
        dataset,
        warnings + make_warnings("check_soil", "Check soils were left out", excluded_ids),
    )


def import_references(
    blobs: BlobStore, limits: Limits, parent: DatasetRow, form: ReferencesForm
) -> SavedDataset:
    table = georeference_table(read_table(form.file[0], limits, form.sheet), form.crs)
    check_crs_is_used(form.crs, [table.columns])
    dataset, warnings = add_references(_load_parent(blobs, parent), table, form, form.id_column)
    reason_suffix = f" Reason: {form.reason}" if form.reason else ""
    lineage = [*dataset.lineage, f"Added the values in {form.file[0].name}.{reason_suffix}"]
    return save_dataset(blobs, dataset.copy_with(lineage=lineage), warnings)


def save_derived_dataset(
    blobs: BlobStore, limits: Limits, parents: Mapping[str, DatasetRow], edits: DatasetEdits
) -> tuple[SavedDataset, list[Correction]]:
    derived = derive_from_parents(
        {name: _load_parent(blobs, row) for name, row in parents.items()}, edits, limits
    )
    return save_dataset(blobs, derived.dataset, derived.warnings), derived.corrections


def _load_parent(blobs: BlobStore, row: DatasetRow) -> Dataset:
    """Load a parent dataset, and prefix the row numbers that release 0.1.0 stored as bare ids.

    Only the `ids_assumed` warning distinguishes those from real ids.
    """
    dataset = blobs.open_mapped(row.blob, Dataset)
    has_row_number_ids = any(
        warning["code"] == "ids_assumed" for warning in row.overview["warnings"]
    )
    if has_row_number_ids and all(map(str.isdecimal, dataset.ids)):
        return dataset.copy_with(ids=[f"row {number}" for number in dataset.ids])
    return dataset
