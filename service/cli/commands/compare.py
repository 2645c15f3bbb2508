"""`soilcal compare`: rank recipes on the same validation splits."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated, Any

import typer

from service.cli import options
from service.cli.connection import ServerOptions, connect_client
from service.cli.formatters import terminal
from service.cli.formatters.comparisons import format_leaderboard
from service.cli.options import ValidationOptions, make_option
from service.cli.progress import wait_for_job
from service.cli.reading_options import DatasetSource
from service.cli.recipe_parser import NONE, STAGE_PARSERS, parse_method, parse_recipe
from service.client import build_path

Alternatives = list[str] | None
RECIPES_PANEL = "Recipes: repeat an option for each alternative"


def compare_recipes(
    server: ServerOptions,
    source: DatasetSource,
    split: ValidationOptions,
    target: options.Targets,
    recipe: Annotated[
        Alternatives, make_option(RECIPES_PANEL, "auto, a preset, JSON or a .json file.")
    ] = None,
    preprocess: Annotated[
        Alternatives, make_option(RECIPES_PANEL, "Such as savgol:window=11+snv, or none.")
    ] = None,
    transform: Annotated[
        Alternatives, make_option(RECIPES_PANEL, "log, sqrt, auto or none.")
    ] = None,
    select: Annotated[Alternatives, make_option(RECIPES_PANEL, "Such as cars, or none.")] = None,
    regress: Annotated[
        Alternatives, make_option(RECIPES_PANEL, "Such as plsr or cubist:committees=5.")
    ] = None,
    validation: Annotated[
        Alternatives, make_option("Validation", "Such as loo. Repeat for more.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Rank recipes, and every combination of stages, on the same splits."""
    candidates = [(text, parse_recipe(text)) for text in recipe or []]
    candidates += _combine_stages(preprocess, transform, select, regress)
    if not candidates:
        raise typer.BadParameter("name what to compare, such as --recipe auto --regress plsr")
    request = {
        "targets": target,
        "recipes": [candidate for _, candidate in candidates],
        "validation": [parse_method(text) for text in validation or []] or None,
        **split.build_fields(),
    }
    with connect_client(server, runs_jobs=True) as client:
        job = client.post(
            "/v1/comparisons", request | {"dataset": source.resolve_dataset_id(client)}
        )
        result = wait_for_job(client, job, "Comparing")
        comparison = client.get(build_path("comparisons", result["comparison"]))
    labels = [label for label, _ in candidates]
    terminal.print_response(
        comparison, as_json, lambda response: format_leaderboard(response, labels)
    )


def _combine_stages(*alternatives: Alternatives) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield (label, recipe) for each combination of the stages' alternatives."""
    texts_by_stage = {
        stage: texts for stage, texts in zip(STAGE_PARSERS, alternatives, strict=True) if texts
    }
    for combination in product(*texts_by_stage.values()) if texts_by_stage else ():
        stages = dict(zip(texts_by_stage, combination, strict=True))
        label_stages = stages | {"regress": stages.get("regress", "plsr")}
        label = " ".join(text for text in label_stages.values() if text != NONE)
        yield (label, {stage: STAGE_PARSERS[stage](text) for stage, text in stages.items()})
