"""`soilcal fields`: upload runs, select sites, calibrate, predict and export points."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from service.cli import options
from service.cli.connection import ServerOptions, connect_client
from service.cli.downloads import Output, download_file, resolve_output_format
from service.cli.formatters import terminal
from service.cli.formatters.fields import format_run
from service.cli.option_groups import CommandGroup
from service.cli.options import AsJson, Force
from service.cli.progress import wait_for_job
from service.cli.reading_options import Crs, IdColumn, Instrument, SpectraOptions, Units
from service.cli.recipe_parser import parse_assignments
from service.client import Client, build_path

app = CommandGroup(help="Upload, calibrate and predict field runs.", no_args_is_help=True)

RunId = Annotated[str, typer.Argument(help="The run's id.")]
Prediction = Annotated[str | None, typer.Option(help="A prediction id. Default: the newest.")]
Layer = Annotated[str | None, typer.Option(help="One of several layers, such as 0-30 or A.")]
POINT_FORMATS = {".csv": "csv", ".geojson": "geojson"}


@app.command("upload")
def upload_run(
    server: ServerOptions,
    reading: SpectraOptions,
    file: Annotated[Path, typer.Argument(help="The spectra.", exists=True, dir_okay=False)],
    vsec: Annotated[
        Path | None, typer.Option(help="A log of conductivity.", exists=True, dir_okay=False)
    ] = None,
    name: Annotated[str | None, typer.Option(help="Default: the file's name.")] = None,
    instrument: Instrument = None,
    as_json: AsJson = False,
) -> None:
    """Upload a Veris export, or any table of spectra with coordinates."""
    files = [("file", file), *([("vsec", vsec)] if vsec else [])]
    with connect_client(server, runs_jobs=True) as client:
        job = client.upload(
            "/v1/veris/runs", files, None, name=name, instrument=instrument, **asdict(reading)
        )
        _wait_and_print_run(client, job, "Reading", as_json)


@app.command("list")
def list_runs(server: ServerOptions, as_json: AsJson = False) -> None:
    """List the runs, newest first."""
    with connect_client(server) as client:
        runs = client.list_all("/v1/veris/runs")
    rows = [
        {"Run": run["id"], "Name": run["name"], "Readings": run["readings"]}
        | {"Uploaded": terminal.format_local_time(run["created_at"])}
        for run in runs
    ]
    terminal.print_list(runs, as_json, rows, "There are none.")


@app.command("show")
def show_run(server: ServerOptions, run: RunId, as_json: AsJson = False) -> None:
    """Show a run and its predictions."""
    with connect_client(server) as client:
        terminal.print_response(client.get(build_path("veris", "runs", run)), as_json, format_run)


@app.command("sites")
def save_sites(
    server: ServerOptions,
    run: RunId,
    output: Output,
    count: Annotated[int, typer.Option(help="The number of sites.")] = 15,
    seed: Annotated[int, typer.Option(help="The random seed of the selection.")] = 0,
    layer: Layer = None,
    force: Force = False,
) -> None:
    """Select and store sampling sites, and save them as .gpx, .csv or .geojson."""
    output_format = resolve_output_format(output, force, POINT_FORMATS | {".gpx": "gpx"})
    with connect_client(server) as client:
        path = build_path("veris", "runs", run, "sites")
        download_file(
            client, path, output, count=count, seed=seed, layer=layer, format=output_format
        )


@app.command("calibrate")
def calibrate_run(
    server: ServerOptions,
    run: RunId,
    cores: Annotated[
        Path,
        typer.Argument(help="Values, by site name or coordinates.", exists=True, dir_okay=False),
    ],
    model: Annotated[str, typer.Option(help="The model that gets the new version.")],
    parent: Annotated[str | None, typer.Option(help="An existing model to build on.")] = None,
    parent_version: Annotated[str, typer.Option(help="A number or an alias.")] = "champion",
    targets: Annotated[
        list[str] | None, typer.Option("--target", "-t", help="Default: every property.")
    ] = None,
    radius: Annotated[
        float, typer.Option(help="Average the readings within this many metres.")
    ] = 10,
    layer: Layer = None,
    coverage: options.Coverage = 0.9,
    units: Units = None,
    id_column: IdColumn = None,
    crs: Crs = None,
    as_json: AsJson = False,
) -> None:
    """Calibrate on the run's cores, and predict it with position and conductivity too."""
    fields = {
        "parent": parent and {"model": parent, "version": parent_version},
        "units": parse_assignments(units),
        "targets": targets or None,
        "layer": layer,
    } | {"model": model, "radius": radius, "coverage": coverage, "id_column": id_column, "crs": crs}
    with connect_client(server, runs_jobs=True) as client:
        path = build_path("veris", "runs", run, "calibrations")
        job = client.upload(path, [("file", cores)], None, **fields)
        terminal.print_warnings(
            client.get(build_path("datasets", job["spec"]["dataset"]))["warnings"]
        )
        _wait_and_print_run(client, job, "Calibrating", as_json)


@app.command("predict")
def predict_run(
    server: ServerOptions,
    run: RunId,
    model: options.Model,
    version: options.Version = "champion",
    coverage: options.Coverage = 0.9,
    extrapolate: Annotated[
        bool, typer.Option("--extrapolate", help="Give rejected readings a value in GeoJSON.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Predict every reading with a model."""
    body = {"model": model, "version": version, "coverage": coverage, "extrapolate": extrapolate}
    with connect_client(server, runs_jobs=True) as client:
        job = client.post(build_path("veris", "runs", run, "predictions"), body)
        _wait_and_print_run(client, job, "Predicting", as_json)


@app.command("points")
def save_points(
    server: ServerOptions,
    run: RunId,
    output: Output,
    prediction: Prediction = None,
    force: Force = False,
) -> None:
    """Save every reading with its prediction, as .csv or .geojson."""
    output_format = resolve_output_format(output, force, POINT_FORMATS)
    with connect_client(server) as client:
        path = build_path("veris", "runs", run, "points")
        download_file(client, path, output, prediction=prediction, format=output_format)


def _wait_and_print_run(client: Client, job: dict[str, Any], label: str, as_json: bool) -> None:
    run = client.get(build_path("veris", "runs", wait_for_job(client, job, label)["run"]))
    terminal.print_warnings(run["warnings"])
    terminal.print_response(run, as_json, format_run)
