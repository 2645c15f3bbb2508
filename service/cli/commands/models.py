"""`soilcal models`: list, show, register, export, import and delete models."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from service.cli import options
from service.cli.commands import releases
from service.cli.commands.calibrate import wait_and_print_version
from service.cli.connection import ServerOptions, connect_client
from service.cli.formatters import terminal, versions
from service.cli.formatters.versions import format_model_rows, format_version_rows
from service.cli.option_groups import CommandGroup
from service.cli.options import AsJson, Force, Model, Version
from service.client import Client, build_path

app = CommandGroup(help="See, promote and move models.", no_args_is_help=True)
app.add_typer(releases.app)

Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="Default: named after the version.", dir_okay=False),
]


@app.command("list")
def list_models(
    server: ServerOptions,
    model: Annotated[str | None, typer.Argument(help="List this model's versions.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the models, or one model's versions."""
    with connect_client(server) as client:
        items = client.list_all(build_path("models", model, "versions") if model else "/v1/models")
    rows = [
        row for item in items for row in (format_version_rows if model else format_model_rows)(item)
    ]
    empty_message = "There are none yet. Make one with `soilcal calibrate`."
    terminal.print_list(items, as_json, rows, empty_message)


@app.command("show")
def show_version(
    server: ServerOptions, model: Model, version: Version = "champion", as_json: AsJson = False
) -> None:
    """Show a version's recipe and validation metrics."""
    with connect_client(server) as client:
        resource = client.get(build_path("models", model, "versions", version))
    terminal.print_response(resource, as_json, versions.format_version)


@app.command("register")
def register_row(
    server: ServerOptions,
    comparison: Annotated[str, typer.Argument(help="The id that `soilcal compare` printed.")],
    row: Annotated[int, typer.Argument(help="From its Row column.")],
    model: Model,
    as_json: AsJson = False,
) -> None:
    """Calibrate with the recipe of a comparison's row."""
    with connect_client(server, runs_jobs=True) as client:
        path = build_path("comparisons", comparison, "rows", row, "register")
        wait_and_print_version(client, client.post(path, {"model": model}), as_json)


def _download_version_file(
    client: Client,
    model: str,
    version: str,
    resource: str,
    extension: str,
    output: Path | None,
    force: bool,
    **query: str,
) -> dict[str, object]:
    """Download a version's `resource` to a file, and return a summary."""
    number = int(client.get(build_path("models", model, "versions", version))["version"])
    path = output or Path(f"{model}-{number}.{extension}")
    options.check_output_path(path, force)
    response = client.request(
        "GET", build_path("models", model, "versions", number, resource), params=query
    )
    path.write_bytes(response.content)
    return {"model": model, "version": number, "file": str(path)}


@app.command("report")
def save_report(
    server: ServerOptions,
    model: Model,
    version: Version = "champion",
    output: Output = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Save a version's report, as one page of HTML."""
    with connect_client(server) as client:
        summary = _download_version_file(client, model, version, "report", "html", output, force)
    terminal.print_response(summary, as_json, lambda _: [f"Saved {summary['file']}"])


@app.command("export")
def export_version(
    server: ServerOptions,
    model: Model,
    version: Version = "champion",
    output: Output = None,
    force: Force = False,
    output_format: Annotated[
        Literal["soilcal", "onnx"] | None,
        typer.Option("--format", help="Default: onnx if --output ends in .onnx, else soilcal."),
    ] = None,
    include_samples: Annotated[
        bool, typer.Option("--include-samples", help="Keep sample ids and per-sample diagnostics.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Save a version for a server or device. A local model holds spectra and laboratory values."""
    if not output_format:
        output_format = "onnx" if output and output.suffix.lower() == ".onnx" else "soilcal"
    if output_format == "onnx" and include_samples:
        raise typer.BadParameter("an ONNX file has no sample ids", param_hint="--include-samples")
    query = {"format": output_format, "include_samples": str(include_samples)}
    with connect_client(server) as client:
        summary = _download_version_file(
            client, model, version, "export", output_format, output, force, **query
        )
    terminal.print_response(summary, as_json, lambda _: [f"Saved {summary['file']}"])


@app.command("import")
def import_version(
    server: ServerOptions,
    model: Model,
    file: Annotated[Path, typer.Argument(help="An exported version.", exists=True, dir_okay=False)],
    as_json: AsJson = False,
) -> None:
    """Add an exported version to a model, which may be new."""
    with connect_client(server) as client:
        version = client.upload(build_path("models", model, "versions"), [("file", file)])
    terminal.print_response(version, as_json, versions.format_new_version)


@app.command("delete")
def delete_model(
    server: ServerOptions,
    model: Model,
    version: Annotated[int | None, typer.Option(help="Default: the whole model.")] = None,
    serving: Annotated[
        bool, typer.Option("--serving", help="Delete it even if it serves.")
    ] = False,
    reason: options.AuditReason = None,
) -> None:
    """Delete a model, or one version. Its history stays in the audit log."""
    query = options.drop_empty(reason=reason)
    if version is None:
        path, label, query = build_path("models", model), model, query | {"serving": str(serving)}
    else:
        path, label = (
            build_path("models", model, "versions", version),
            f"version {version} of {model}",
        )
    with connect_client(server) as client:
        client.request("DELETE", path, params=query)
    terminal.print_blocks(f"Deleted {label}.")
