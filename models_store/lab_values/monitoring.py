"""Queries that load a version's predictions with their laboratory values, one target at a time."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
from pydantic_core import from_json
from sqlalchemy import ColumnElement, Text, cast, select
from sqlalchemy.orm import Session

from models_store.db.queries import get_or_raise
from models_store.quality.check_soils import get_check_soil_ids
from models_store.results.filters import ResultFilter
from models_store.tables.lab_values import LabValueBlock
from models_store.tables.registry import Version
from models_store.tables.runs import Run
from soilcal.core.numerics.arrays import Ints, Mask
from soilcal.model.description import Description
from soilcal.quality.exclusions import hash_ids
from soilcal.quality.monitoring import (
    MonitoringSeries,
    PointOrigin,
    TargetMonitoring,
    monitor_target,
)
from soilcal.quality.value_pairs import PAIR_DTYPE, unpack_pairs


def monitor_version(
    session: Session,
    version: Version,
    filters: ResultFilter,
    run_id: str | None,
    select_page: Callable[[Ints], Ints],
) -> dict[str, TargetMonitoring]:
    """Compare the version's stored predictions with their laboratory values, for each target.

    Only results that match `filters` and `run_id` count. `select_page` is as in `monitor_target`.
    """
    filters.check_batches_exist(session)
    block = LabValueBlock
    conditions = [
        block.version_id == version.id,
        *filters.build_conditions(block.predicted_at, block.instrument, block.client, block.batch),
    ]
    if run_id:
        conditions.append(block.run == get_or_raise(session, Run, run_id).id)
    get_soil_ids = cache(partial(get_check_soil_ids, session))

    @cache
    def get_check_soil_mask(client: str, ids_json: str) -> Mask:
        soil_ids = get_soil_ids(client)
        return np.array([sample_id in soil_ids for sample_id in from_json(ids_json)], bool)

    # The targets of one chunk usually have the same ids, so their hashes are cached.
    hash_json_ids = cache(lambda ids_json: hash_ids(from_json(ids_json)))
    load_series = partial(_load_series, session, conditions, get_check_soil_mask, hash_json_ids)
    return {
        name: monitor_target(load_series(name), target, select_page)
        for name, target in Description.model_validate(version.description).targets.items()
    }


def _load_series(
    session: Session,
    conditions: Sequence[ColumnElement[bool]],
    get_check_soil_mask: Callable[[str, str], Mask],
    hash_json_ids: Callable[[str], Ints],
    name: str,
) -> MonitoringSeries:
    block = LabValueBlock
    columns = block.predicted_at, block.source, block.chunk, block.coverage, block.packed
    query = select(*columns, block.batch, block.client, cast(block.ids, Text).label("ids"))
    query = query.where(block.name == name, *conditions)
    # Sorted here, because SQLite would sort the rows on disk together with their packed values.
    rows = sorted(session.execute(query), key=lambda row: row[:3])
    block_keys = [row[1:3] for row in rows]
    sizes = np.array([len(row.packed) // PAIR_DTYPE.itemsize for row in rows], dtype=np.int64)
    pairs = unpack_pairs(b"".join(row.packed for row in rows))
    starts, is_check_soil = np.cumsum(sizes) - sizes, np.zeros(len(pairs), bool)
    for row, start, size in zip(rows, starts.tolist(), sizes.tolist(), strict=True):
        if row.batch:
            is_check_soil[start : start + size] = get_check_soil_mask(row.client, row.ids)

    def load_origins(indices: Ints) -> list[PointOrigin]:
        block_indices = (np.searchsorted(starts, indices, side="right") - 1).tolist()
        sources, chunks = ({block_keys[index][part] for index in block_indices} for part in (0, 1))
        block_query = select(block).where(block.source.in_(sources), block.chunk.in_(chunks))
        lookups = {
            (row.source, row.chunk): _make_origin_lookup(row)
            for row in session.scalars(block_query.filter_by(name=name))
        }
        return [
            lookups[block_keys[index]](row)
            for index, row in zip(block_indices, pairs["row"][indices].tolist(), strict=True)
        ]

    id_hashes = np.concatenate([np.empty(0, np.int64), *(hash_json_ids(row.ids) for row in rows)])
    nominal_coverage = np.repeat([row.coverage for row in rows], sizes)
    return MonitoringSeries(pairs, id_hashes, nominal_coverage, is_check_soil, load_origins)


def _make_origin_lookup(block: LabValueBlock) -> Callable[[int], PointOrigin]:
    """Return a function that maps a row index of the block's chunk to that sample's origin."""
    ids, rows = block.ids, unpack_pairs(block.packed)["row"].copy()
    block_fields = {name: getattr(block, name) for name in ("batch", "run", "instrument", "client")}
    block_fields["time"] = block.predicted_at
    return lambda row: PointOrigin(id=ids[rows.searchsorted(np.int32(row))], **block_fields)
