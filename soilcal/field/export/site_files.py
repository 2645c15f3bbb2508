"""Export of proposed sites as GeoJSON, CSV or GPX."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from soilcal.field.sampling.site_names import Site
from soilcal.formats.writers.geojson import write_points
from soilcal.formats.writers.result_table import encode_in_chunks
from soilcal.formats.writers.wide_csv import format_csv_line

GPX_NAMESPACE = "http://www.topografix.com/GPX/1/1"


def write_sites(sites: Sequence[Site], output_format: str) -> Iterator[bytes]:
    if output_format == "geojson":
        return write_points(((site.longitude, site.latitude), site._asdict()) for site in sites)
    if output_format == "csv":
        return encode_in_chunks(f"{format_csv_line(row)}\n" for row in (Site._fields, *sites))
    root = Element("gpx", version="1.1", creator="soilcal", xmlns=GPX_NAMESPACE)
    for site in sites:
        point = SubElement(root, "wpt", lat=f"{site.latitude:.7f}", lon=f"{site.longitude:.7f}")
        SubElement(point, "name").text = site.sample_id
    indent(root)
    return iter([tostring(root, "utf-8", xml_declaration=True)])
