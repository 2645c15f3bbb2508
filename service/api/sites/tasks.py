"""Sampling tasks that run in a subprocess while the request waits.

Slow imports are inside the functions, because the API process imports this module.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from models_store.blobs.blob_store import BlobStore
from models_store.fields.runs import load_readings
from models_store.registry.datasets import SavedDataset, save_dataset
from soilcal.datasets.references import apply_units_and_methods
from soilcal.field.sampling.site_names import SitePosition
from soilcal.formats.limits import Limits
from soilcal.formats.tables.table import Table, read_table
from soilcal.formats.unpack import Upload
from soilcal.model.description import ListedSample


def select_sites(
    blobs: BlobStore, chunks: Sequence[str], count: int, seed: int, layer: str | None
) -> tuple[list[SitePosition], str]:
    """Select sampling sites. Return their positions, and the blob name of their strata."""
    from soilcal.field.sampling.sites import FieldReadings, propose_sites

    field = FieldReadings(partial(load_readings, blobs, chunks))
    sites, strata = propose_sites(field, count, seed, layer)
    return sites, blobs.put_record(strata)


@dataclass(frozen=True)
class RunContext:
    """The attributes of a run that are needed to pair cores with its readings."""

    id: str
    name: str
    reading_count: int
    chunks: Sequence[str]
    proposed_sites: dict[str, SitePosition]
    crs: str | None
    instrument: str | None


@dataclass(frozen=True)
class SavedCores(SavedDataset):
    """The saved dataset of a run's cores. `left_out` lists the cores that were excluded."""

    left_out: list[ListedSample]


def ingest_cores(
    blobs: BlobStore,
    limits: Limits,
    run: RunContext,
    sites: Upload | Table,
    radius: float,
    layer: str | None,
    units: dict[str, str],
    methods: dict[str, str],
    id_column: str | None = None,
    crs: str | None = None,
) -> SavedCores:
    """Pair the cores in `sites` with the run's readings, and save the dataset as blobs."""
    from soilcal.field.sampling.cores import CoreTable, pair_cores
    from soilcal.field.sampling.sites import FieldReadings

    table = read_table(sites, limits) if isinstance(sites, Upload) else sites
    cores = CoreTable(table, run.proposed_sites, id_column, crs, run.crs)
    field = FieldReadings(partial(load_readings, blobs, run.chunks))
    dataset, warnings, left_out = pair_cores(field, cores, radius, units, limits, layer)
    dataset = dataset.model_copy(update={"instrument": run.instrument})
    saved_dataset = save_dataset(blobs, apply_units_and_methods(dataset, units, methods), warnings)
    return SavedCores(**vars(saved_dataset), left_out=left_out)
