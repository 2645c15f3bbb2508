"""`soilcal maps`: create maps of runs and batches, and download their files."""

from pathlib import Path
from typing import Annotated, Any

import typer

from service.cli.commands.fields import Prediction
from service.cli.connection import ServerOptions, connect_client
from service.cli.downloads import Output, download_file, resolve_output_format
from service.cli.formatters import terminal
from service.cli.formatters.fields import format_map
from service.cli.option_groups import CommandGroup
from service.cli.options import AsJson, Force, make_option
from service.cli.progress import wait_for_job
from service.client import build_path

app = CommandGroup(
    help="Map a field, and save its rasters, zones and report.", no_args_is_help=True
)

MapId = Annotated[str, typer.Argument(help="The map's id.")]
Rates = Annotated[str | None, typer.Option(help="One for each zone, such as 120,90,0.")]
RateUnit = Annotated[str | None, typer.Option(help="Such as kg/ha.")]


@app.command("make")
def create_map(
    server: ServerOptions,
    source_ids: Annotated[
        list[str],
        typer.Argument(metavar="ID...", help="A run's id, or with --batch one or more batches'."),
    ],
    batch: Annotated[
        bool, typer.Option("--batch", help="Map batches with positions: --batch A --batch B.")
    ] = False,
    prediction: Prediction = None,
    boundary: Annotated[
        Path | None,
        typer.Option(help="GeoJSON, or a shapefile or its zip.", exists=True, dir_okay=False),
    ] = None,
    cell_size: Annotated[float | None, typer.Option(help="In metres.")] = None,
    layer: Annotated[str | None, typer.Option(help="One of several layers: 0-30, or A.")] = None,
    year: Annotated[int | None, typer.Option(help="One of several years of sampling.")] = None,
    zones: Annotated[int, make_option("Zones", "The number of zones.")] = 3,
    zone_by: Annotated[str | None, make_option("Zones", "One property. Default: all.")] = None,
    least_area: Annotated[
        float | None, make_option("Zones", "The minimum area, in hectares.")
    ] = None,
    depth_cm: Annotated[
        float | None,
        make_option("Carbon stock", "The sampled thickness, if the samples state no depth."),
    ] = None,
    bulk_density: Annotated[
        float | None, make_option("Carbon stock", "In g/cm³, where none is measured or predicted.")
    ] = None,
    carbon: Annotated[
        str | None, make_option("Carbon stock", "The property that is carbon.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Krige each property, divide the field into zones, and report their means."""
    request: dict[str, Any] = {
        "cell_size": cell_size, "layer": layer, "year": year,
        "zones": zones, "zone_by": zone_by, "least_area": least_area,
        "depth_cm": depth_cm, "bulk_density": bulk_density, "carbon": carbon,
    }  # fmt: skip
    if batch and prediction:
        raise typer.BadParameter("A batch has only one prediction.", param_hint="--prediction")
    if batch:
        path, request["batches"] = build_path("maps"), source_ids
    elif len(source_ids) == 1:
        path, request["prediction"] = build_path("veris", "runs", *source_ids, "maps"), prediction
    else:
        raise typer.BadParameter("A map has one run. For several batches, add --batch.")
    with connect_client(server, runs_jobs=True) as client:
        if boundary:
            files = [boundary, boundary.with_suffix(".prj")][: 1 + (boundary.suffix == ".shp")]
            parts = [("boundary", file) for file in files if file.exists()]
            job = client.upload(path, parts, None, **request)
        else:
            job = client.post(path, request)
        field_map = client.get(build_path("maps", wait_for_job(client, job, "Mapping")["map"]))
    terminal.print_warnings(field_map["warnings"])
    terminal.print_response(field_map, as_json, format_map)


@app.command("list")
def list_maps(server: ServerOptions, as_json: AsJson = False) -> None:
    """List the maps, newest first."""
    with connect_client(server) as client:
        maps = client.list_all("/v1/maps")
    rows = [
        {
            "Map": field_map["id"],
            "Of": field_map["name"],
            "Model": field_map["model"],
            "Version": field_map["version"],
        }
        | {"Created": terminal.format_local_time(field_map["created_at"])}
        for field_map in maps
    ]
    terminal.print_list(maps, as_json, rows, "There are none.")


@app.command("show")
def show_map(server: ServerOptions, map_id: MapId, as_json: AsJson = False) -> None:
    """Show the means of the field and its zones."""
    with connect_client(server) as client:
        field_map = client.get(build_path("maps", map_id))
    terminal.print_warnings(field_map["warnings"])
    terminal.print_response(field_map, as_json, format_map)


@app.command("raster")
def save_raster(
    server: ServerOptions,
    map_id: MapId,
    output: Output,
    target: Annotated[str | None, typer.Option("--target", "-t", help="The property.")] = None,
    force: Force = False,
) -> None:
    """Save one property's value and standard error, as .tif."""
    resolve_output_format(output, force, {".tif": "geotiff", ".tiff": "geotiff"})
    with connect_client(server) as client:
        download_file(client, build_path("maps", map_id, "raster"), output, target=target)


@app.command("zones")
def save_zones(
    server: ServerOptions,
    map_id: MapId,
    output: Output,
    rates: Rates = None,
    rate_unit: RateUnit = None,
    force: Force = False,
) -> None:
    """Save the zones with your rates, as a shapefile in a .zip, or as .geojson."""
    output_format = resolve_output_format(
        output, force, {".zip": "shapefile", ".geojson": "geojson"}
    )
    with connect_client(server) as client:
        path = build_path("maps", map_id, "zones")
        download_file(client, path, output, format=output_format, rates=rates, rate_unit=rate_unit)


@app.command("report")
def save_report(
    server: ServerOptions,
    map_id: MapId,
    output: Output,
    rates: Rates = None,
    rate_unit: RateUnit = None,
    force: Force = False,
) -> None:
    """Save the printable field report, as .html."""
    resolve_output_format(output, force, {".html": "html"})
    with connect_client(server) as client:
        download_file(
            client, build_path("maps", map_id, "report"), output, rates=rates, rate_unit=rate_unit
        )
