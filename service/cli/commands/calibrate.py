"""`soilcal calibrate`: fit and validate a model version."""

import re
from typing import Annotated, Any

import typer

from service.cli import options
from service.cli.connection import ServerOptions, connect_client
from service.cli.formatters import terminal, versions
from service.cli.options import ValidationOptions, make_option
from service.cli.progress import wait_for_job
from service.cli.reading_options import DatasetSource
from service.cli.recipe_parser import STAGE_PARSERS, parse_method, parse_recipe
from service.client import Client, build_path


def calibrate_model(
    server: ServerOptions,
    source: DatasetSource,
    split: ValidationOptions,
    target: options.Targets,
    model: Annotated[str | None, typer.Option(help="Default: named after the targets.")] = None,
    recipe: Annotated[
        str | None, make_option("Recipe", "auto (the default), a preset, JSON or a .json file.")
    ] = None,
    preprocess: Annotated[
        str | None, make_option("Recipe", "Such as savgol:window=11+snv.")
    ] = None,
    transform: Annotated[str | None, make_option("Recipe", "log, sqrt or auto.")] = None,
    select: Annotated[str | None, make_option("Recipe", "Such as cars.")] = None,
    regress: Annotated[str | None, make_option("Recipe", "Such as plsr:components=10.")] = None,
    validation: Annotated[str | None, make_option("Validation", "Such as kfold:folds=5.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Fit and validate a new version of a model."""
    stage_texts = zip(STAGE_PARSERS.items(), (preprocess, transform, select, regress), strict=True)
    stages = {stage: parse(text) for (stage, parse), text in stage_texts if text}
    if recipe and stages:
        raise typer.BadParameter("give --recipe or its stages, not both")
    request = {
        "model": model or _derive_model_name(target),
        "targets": target,
        "recipe": stages or parse_recipe(recipe or "auto"),
        "validation": parse_method(validation) if validation else None,
        **split.build_fields(),
    }
    with connect_client(server, runs_jobs=True) as client:
        job = client.post(
            "/v1/calibrations", request | {"dataset": source.resolve_dataset_id(client)}
        )
        wait_and_print_version(client, job, as_json)


def wait_and_print_version(client: Client, job: dict[str, Any], as_json: bool) -> None:
    """Wait for a calibration job, and print the version that it created."""
    result = wait_for_job(client, job, "Calibrating")
    version = client.get(build_path("models", result["model"], "versions", result["version"]))
    terminal.print_response(version, as_json, versions.format_new_version)


def _derive_model_name(targets: list[str]) -> str:
    return "-".join(re.findall("[A-Za-z0-9]+", " ".join(targets)))[:64] or "model"
