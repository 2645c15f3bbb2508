"""`soilcal predict`: predict spectra, directly or as a stored batch."""

import json
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from service.cli import options
from service.cli.connection import ServerOptions, connect_client
from service.cli.errors import ExitCode
from service.cli.formatters import terminal
from service.cli.formatters.predictions import format_predictions
from service.cli.progress import wait_for_job
from service.cli.reading_options import Files, ReadingOptions
from service.client import Client, build_path
from soilcal.core.numerics.compile_notice import COMPILE_NOTICE, notify_on_compile


def predict_spectra(
    server: ServerOptions,
    reading: ReadingOptions,
    model: options.Model,
    files: Files,
    version: options.Version = "champion",
    coverage: options.Coverage = 0.9,
    extrapolate: Annotated[
        bool, typer.Option("--extrapolate", help="Show a value for rejected spectra too.")
    ] = False,
    batch: Annotated[
        bool, typer.Option("--batch", help="Run as a job: average scans, and store the results.")
    ] = False,
    instrument: Annotated[
        str | None, typer.Option(help="The instrument of the scans, unless a column names it.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="For a batch, such as an order number.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Save as CSV.", dir_okay=False)
    ] = None,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> None:
    """Predict spectra, each with an interval and a status."""
    if name and not batch:
        raise typer.BadParameter("only a batch has a name: add --batch", param_hint="--name")
    if reading.crs and not batch:
        raise typer.BadParameter("only a batch stores positions: add --batch", param_hint="--crs")
    if output:
        options.check_output_path(output, force)
    query = {"version": version, "coverage": coverage, "extrapolate": extrapolate}
    query |= {"instrument": instrument} if instrument else {}
    parts = [("file", file) for file in files or []]
    with connect_client(server, runs_jobs=batch) as client:
        path = "/v1/batches" if batch else build_path("models", model, "predict")
        fields = asdict(reading) | ({"model": model, "name": name} if batch else {})
        with (
            terminal.create_console(stderr=True).status("Reading the spectra"),
            nullcontext()
            if server.url
            else notify_on_compile(partial(terminal.print_note, COMPILE_NOTICE)),
        ):
            response = client.upload(path, parts, query, **fields)
        if batch:
            response = _wait_for_batch(client, response, output)
        elif output:
            _write_results_csv(response["results"], output)
    terminal.print_warnings(response["warnings"])
    terminal.print_response(
        response, as_json, lambda document: format_predictions(document, coverage, output)
    )
    if any(result["status"] in ("rejected", "invalid") for result in response["results"]):
        raise typer.Exit(ExitCode.MISSING_PREDICTIONS)


def _wait_for_batch(client: Client, job: dict[str, Any], output: Path | None) -> Any:
    results_path = build_path(
        "batches", wait_for_job(client, job, "Predicting")["batch"], "results"
    )
    if output:
        output.write_bytes(client.request("GET", results_path, params={"format": "csv"}).content)
    return client.get(results_path)


def _write_results_csv(results: list[dict[str, Any]], path: Path) -> None:
    from soilcal.formats.writers.result_table import Analyte, ResultTable
    from soilcal.formats.writers.results_csv import write_csv

    units = {
        name: prediction["unit"]
        for result in results
        for name, prediction in result["predictions"].items()
    }
    analytes = [Analyte(*name_and_unit) for name_and_unit in units.items()]
    table = ResultTable.from_json(json.dumps(results).encode(), analytes)
    path.write_bytes(b"".join(write_csv([table], analytes)))
