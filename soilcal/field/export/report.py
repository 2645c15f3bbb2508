"""The printable report of a mapped field."""

from collections.abc import Mapping, Sequence

import numpy as np
import shapely
from markupsafe import Markup

from soilcal.core.numerics.arrays import Floats
from soilcal.core.units import format_header
from soilcal.field.export.gis_files import check_rates
from soilcal.field.export.preview import build_preview
from soilcal.field.mapping.field_map import FieldMap
from soilcal.report.templating import STYLE, render_template


def render_field_report(
    title: str,
    field_map: FieldMap,
    header_fields: Mapping[str, str],
    rates: Sequence[float],
    rate_unit: str | None,
) -> str:
    """Render self-contained HTML. Map coordinates are in metres from the north-west corner."""
    check_rates(field_map, rates)
    cells = field_map.cells

    def to_drawing_coordinates(coordinates: Floats) -> Floats:
        return (coordinates - (cells.west, cells.north)) * (1, -1)

    zones = shapely.transform(shapely.from_wkb(field_map.zones), to_drawing_coordinates)
    height, width = np.multiply(cells.shape, cells.size)
    scale_bars = 10 ** np.floor(np.log10(width / 4)) * np.array([1, 2, 5])
    return render_template(
        "field.html",
        title=title,
        labelled=format_header,
        style=Markup(STYLE),
        summary=field_map.summary,
        facts=header_fields,
        rates=rates,
        rate_unit=rate_unit,
        width=width,
        height=height,
        bar=scale_bars[scale_bars <= width / 4].max(),
        outlines=[_format_svg_path(zone) for zone in zones],
        labels=to_drawing_coordinates(field_map.zone_label_points),
        classes={name: _draw_classes(field_map, name) for name in field_map.layers},
    )


def _format_svg_path(polygon: shapely.Polygon) -> str:
    rings = map(shapely.get_coordinates, shapely.get_rings(shapely.get_parts(polygon)))
    return "".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in ring) + "Z" for ring in rings)


def _draw_classes(field_map: FieldMap, target: str) -> list[tuple[str, str, str]]:
    """Return each class's label, colour and SVG path. Consecutive cells form one rectangle."""
    preview = build_preview(field_map, target)
    cells, size, legend = np.array(preview.cells), preview.cell_size, preview.value_legend
    limits = np.array([entry.lower for entry in legend[1:]])
    classes = np.searchsorted(limits, preview.values, side="right")
    starts = np.flatnonzero(
        (np.diff(cells, prepend=-2) > 1)
        | (np.diff(classes, prepend=-1) != 0)
        | (cells % preview.width == 0)
    )
    paths = [""] * len(legend)
    for start, count in zip(starts, np.diff(starts, append=len(cells)), strict=True):
        y, x = np.multiply(divmod(cells[start], preview.width), size)
        paths[classes[start]] += f"M{x:g},{y:g}h{count * size:g}v{size:g}h-{count * size:g}z"
    return [(entry.label, entry.color, path) for entry, path in zip(legend, paths, strict=True)]
