"""`soilcal adapt` and `soilcal pairs`: adapt a version, and select samples to rescan for it."""

from pathlib import Path
from typing import Annotated

import typer

from service.cli import options
from service.cli.connection import ServerOptions, connect_client
from service.cli.downloads import Output, download_file
from service.cli.formatters import terminal
from service.cli.formatters.versions import format_adapted_version
from service.cli.options import ValidationOptions, make_option
from service.cli.progress import wait_for_job
from service.cli.reading_options import DatasetSource
from service.cli.recipe_parser import parse_method
from service.client import build_path

PARENT_DATASET = "own"
ParentName = Annotated[str, typer.Argument(help="The parent model's name.")]


def adapt_version(
    server: ServerOptions,
    source: DatasetSource,
    split: ValidationOptions,
    parent: ParentName,
    model: Annotated[str, typer.Option(help="The model that gets the new version.")],
    version: options.Version = "champion",
    pairs: Annotated[
        str | None,
        make_option(
            "Adaptation",
            "The id of a dataset with the same samples in the parent's condition, or 'own'.",
        ),
    ] = None,
    method: Annotated[
        str, make_option("Adaptation", "Such as slope_and_bias:slope=false.")
    ] = "auto",
    target: Annotated[
        list[str] | None,
        make_option(
            "Adaptation", "A property to adapt. Default: all that can be adapted.", "--target", "-t"
        ),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Adapt a version to another instrument, moisture level or site, from a few new scans."""
    request = {
        "model": model,
        "method": parse_method(method),
        "targets": target or None,
        **split.build_fields(),
    }
    with connect_client(server, runs_jobs=True) as client:
        parent_version = client.get(build_path("models", parent, "versions", version))
        if pairs == PARENT_DATASET and not (pairs := parent_version["dataset"]):
            raise typer.BadParameter("the parent has no dataset here", param_hint="--pairs")
        request |= {
            "parent": {"model": parent, "version": parent_version["version"]},
            "pairs": pairs,
        }
        job = client.post(
            "/v1/adaptations", request | {"dataset": source.resolve_dataset_id(client)}
        )
        result = wait_for_job(client, job, "Adapting")
        new_version = client.get(
            build_path("models", result["model"], "versions", result["version"])
        )
    terminal.print_response(new_version, as_json, format_adapted_version)


def save_rescan_list(
    server: ServerOptions,
    parent: ParentName,
    count: Annotated[int, typer.Argument(help="The number of samples.")] = 10,
    version: options.Version = "champion",
    dataset: Annotated[str | None, typer.Option(help="Default: the version's dataset.")] = None,
    output: Output = Path("to-scan-again.csv"),
    force: options.Force = False,
) -> None:
    """Save the list of samples to scan again, before adapting a version."""
    options.check_output_path(output, force)
    with connect_client(server) as client:
        path = build_path("models", parent, "versions", version, "pairs")
        download_file(client, path, output, count=count, dataset=dataset or None, format="csv")
