"""Detection of ids shared by several samples of a batch, which a LIMS could confuse."""

from collections import defaultdict
from collections.abc import Sequence, Set
from typing import NamedTuple

from soilcal.formats.identity import group_samples
from soilcal.formats.tables.metadata.details import SampleMetadata, read_detail_keys
from soilcal.formats.tables.metadata.layers import Layer
from soilcal.formats.tables.metadata.sample_keys import SampleKey


class SharedIds(NamedTuple):
    layered: Set[str] = frozenset()
    """Their samples differ only in depth, stated in whole centimetres."""
    ambiguous: Set[str] = frozenset()
    """Their samples differ in date or position, or in a layer without such depths."""


def find_shared_ids(ids: Sequence[str], details: Sequence[SampleMetadata]) -> SharedIds:
    """Classify shared ids, given each result's id and details. Instruments are ignored."""
    keys_by_id = defaultdict(list)
    keys = read_detail_keys(details)
    for first_row, *_ in group_samples(ids, keys):
        keys_by_id[ids[first_row]].append((keys[first_row], details[first_row]))
    shared = {sample_id for sample_id, samples in keys_by_id.items() if len(samples) > 1}
    layered = {
        sample_id for sample_id in shared if _is_depth_only_difference(keys_by_id[sample_id])
    }
    return SharedIds(layered, shared - layered)


def _is_depth_only_difference(samples: Sequence[tuple[SampleKey, SampleMetadata]]) -> bool:
    depths = {
        (round(details.get("depth_top_cm") or 0), round(bottom))
        for _, details in samples
        if (bottom := details.get("depth_bottom_cm")) is not None
    }
    keys = [key._replace(layer=Layer()) for key, _ in samples]
    return len(depths) == len(samples) and len(group_samples([""] * len(keys), keys)) == 1
