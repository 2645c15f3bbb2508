"""Matching of cores and readings by depth layer."""

from collections.abc import Iterable, Sequence

import numpy as np

from soilcal.core.dataset import Dataset
from soilcal.core.numerics.arrays import Floats, Mask
from soilcal.formats.tables.metadata.layers import Layer, find_layer_columns, read_layers


def read_dataset_layers(dataset: Dataset) -> list[Layer]:
    headers = find_layer_columns([*dataset.texts, *dataset.numbers])
    return read_layers({header: dataset.get_labels(header) for header in headers}, len(dataset.ids))


def has_several_layers(layers: Sequence[Layer]) -> bool:
    """Return whether two of `layers` have different depths or different labels."""
    depths = {(layer.top, layer.bottom) for layer in layers} - {(None, None)}
    return len(depths) > 1 or len({layer.label.casefold() for layer in layers if layer.label}) > 1


def has_stacked_ranges(layers: Iterable[Layer]) -> bool:
    """Return whether the depth range of one of `layers` is entirely below that of another."""
    depths = np.array([(layer.top, layer.bottom) for layer in layers], float).reshape(-1, 2)
    tops, bottoms = depths[~np.isnan(depths).any(axis=1)].T
    return bool(len(tops) and tops.max() >= bottoms.min())


def is_depth_range(layer: Layer) -> bool:
    return layer.top is not None and layer.bottom is not None and layer.bottom > layer.top


def are_stacked(layers: Sequence[Layer], coordinates: Floats) -> bool:
    """Return whether one core is below another. Topsoil cores of unequal lengths are not."""
    if has_stacked_ranges(layers):
        return True
    layers_by_position: dict[tuple[float, ...], list[Layer]] = {}
    for layer, position in zip(layers, coordinates.tolist(), strict=True):
        layers_by_position.setdefault(tuple(position), []).append(layer)
    return any(map(has_several_layers, layers_by_position.values()))


def match_layer(core_layer: Layer, reading_layers: Sequence[Layer]) -> Mask:
    """Flag which of a run's distinct `reading_layers` a core from `core_layer` represents.

    Two layers that cannot be compared match only if the run has a single layer.
    """
    default = not has_several_layers(reading_layers)
    results = (compare_layers(core_layer, layer) for layer in reading_layers)
    return np.array([default if result is None else result for result in results], bool)


def compare_layers(core: Layer, reading: Layer) -> bool | None:
    """Return whether two layers match, or None if they have no depth or label to compare."""
    if core.is_stated and str(core).casefold() == str(reading).casefold():
        return True
    results = []
    if core.label and reading.label:
        results.append(core.label.casefold() == reading.label.casefold())
    if (core_depth := get_depth_range(core)) and (reading_depth := get_depth_range(reading)):
        results.append(
            _contains_range(core_depth, reading_depth) or _contains_range(reading_depth, core_depth)
        )
    return all(results) if results else None


def get_depth_range(layer: Layer) -> tuple[float, float] | None:
    """Return the top and bottom. A depth with only one of them is treated as a point."""
    ends = [end for end in (layer.top, layer.bottom) if end is not None]
    return (ends[0], ends[-1]) if ends else None


def _contains_range(outer: tuple[float, float], inner: tuple[float, float]) -> bool:
    """Test containment. A point on the boundary between two ranges belongs to the lower one."""
    return outer == inner or (outer[0] <= inner[0] < outer[1] and inner[1] <= outer[1])
