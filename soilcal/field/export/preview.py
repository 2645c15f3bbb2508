"""A map's raster, downsampled for display."""

import math

import numpy as np

from soilcal.field.geometry.geodesy import to_degrees
from soilcal.field.mapping.field_map import FieldMap
from soilcal.field.mapping.legend import build_legend
from soilcal.field.mapping.schemas import RasterPreview

MAX_PREVIEW_CELLS = 150_000
MAX_PREVIEW_SIZE = 4_000_000


def build_preview(field_map: FieldMap, target: str) -> RasterPreview:
    cells, layer = field_map.cells, field_map.layers[target]
    excess = max(len(cells.inside) / MAX_PREVIEW_CELLS, math.prod(cells.shape) / MAX_PREVIEW_SIZE)
    step = math.ceil(math.sqrt(excess))
    height, width = (math.ceil(side / step) for side in cells.shape)
    rows, columns = np.divmod(cells.inside, cells.shape[1])
    preview_cells, source_cells = np.unique(
        rows // step * width + columns // step, return_index=True
    )
    corners = cells.transform * (np.array([0, width, 0]) * step, np.array([0, 0, height]) * step)
    return RasterPreview(
        width=width,
        height=height,
        cell_size=step * cells.size,
        corners=to_degrees(cells.epsg, np.column_stack(corners)).tolist(),
        zone_labels=to_degrees(cells.epsg, field_map.zone_label_points).tolist(),
        cells=preview_cells.tolist(),
        values=[float(f"{value:.5g}") for value in layer.values[source_cells].tolist()],
        errors=[float(f"{error:.3g}") for error in layer.errors[source_cells].tolist()],
        value_legend=build_legend(layer.values),
        error_legend=build_legend(layer.errors),
    )
