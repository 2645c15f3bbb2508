"""Terminal output of models and versions."""

import shlex
from collections.abc import Iterator
from typing import Any

from rich.table import Table

from service.cli.formatters import terminal
from service.cli.formatters.terminal import Block, format_number
from soilcal.core.units import format_header

MAX_LISTED_SAMPLES = 5


def build_metrics_table(targets: dict[str, Any]) -> Table:
    return terminal.build_table(
        [
            {
                "Property": format_header(name, target["unit"]),
                "Validated": target["validation"]["samples"],
                "RMSE": format_number(target["validation"]["rmse"]),
                "Bias": format_number(target["validation"]["bias"]),
                "R²": format_number(target["validation"]["r2"], 2),
                "RPIQ": format_number(target["validation"]["rpiq"], 2),
                "Verdict": terminal.format_status(target["verdict"]["category"]),
            }
            for name, target in targets.items()
        ]
    )


def format_version(version: dict[str, Any]) -> Iterator[Block]:
    axis = "{axis_range[0]:g} to {axis_range[1]:g} {axis_unit}".format_map(version)
    schemes = dict.fromkeys(
        target["validation"]["scheme"] for target in version["targets"].values()
    )
    yield terminal.build_key_value_table(
        {
            "Model": f"{version['model']}, version {version['version']}",
            "Aliases": ", ".join(version["aliases"]),
            "Created": terminal.format_local_time(version["created_at"]),
            "Dataset": version["dataset"],
            "Spectra": f"{version['signal']}, {axis}",
            "Recipe": format_recipe(version["recipe"]),
            "Validation": "; ".join(schemes),
            "Grouped by": version["group_by"],
        }
    )
    yield build_metrics_table(version["targets"])
    for name, target in version["targets"].items():
        yield from (f"{name}: {note}" for note in (target["verdict"]["message"], *target["notes"]))
        if known_site_metrics := target["known_site_validation"]:
            rmse = format_number(known_site_metrics["rmse"])
            yield f"{name}: For a new sample of a known site, the RMSE is {rmse}."
        yield from (
            f"{name}: {label}: {test['message']}" for label, test in target["tests"].items()
        )
        for field, caption in ("left_out", "Left out"), ("suspect_values", "Worth analysing again"):
            if ids := [sample["id"] for sample in target[field]]:
                remainder_note = f" and {len(ids) - MAX_LISTED_SAMPLES} more" * (
                    len(ids) > MAX_LISTED_SAMPLES
                )
                yield f"{name}: {caption}: {', '.join(ids[:MAX_LISTED_SAMPLES])}{remainder_note}."


def format_new_version(version: dict[str, Any]) -> Iterator[Block]:
    """Format a version, followed by the commands that report on it and use or promote it."""
    yield from format_version(version)
    yield ""
    model, number = version["model"], version["version"]
    yield f"Its report: soilcal models report {model} --version {number}"
    if "champion" in version["aliases"]:
        yield f"It serves now: soilcal predict {model} FILE..."
    else:
        command = f"soilcal models promote {model} {number}"
        if version["parent"] and version["parent"]["model"] == model:
            command += f" --instrument {shlex.quote(version['instrument'] or 'NAME')}"
        yield f"To make it serve: {command}"


def format_recipe(recipe: str | dict[str, Any]) -> str:
    if isinstance(recipe, str):
        return recipe
    if "members" in recipe:
        return f"an ensemble of {len(recipe['members'])}"
    steps = "+".join(step["method"] for step in recipe["preprocess"])
    stages = (steps, recipe["transform"], recipe["select"], recipe["regress"])
    return " ".join(
        stage if isinstance(stage, str) else stage["method"] for stage in stages if stage
    )


def format_adapted_version(version: dict[str, Any]) -> Iterator[Block]:
    yield "Adapted from {model}, version {version}.".format_map(version["parent"])
    yield terminal.build_table(
        [
            {
                "Property": name,
                "Method": ", ".join(target["methods"]),
                "Against": target["reference"],
                "RMSE before": format_number(target["before"] and target["before"]["rmse"]),
                "RMSE after": format_number(target["after"]["rmse"]),
            }
            for name, target in version["adaptation"]["targets"].items()
        ]
    )
    yield from format_new_version(version)


def format_model_rows(model: dict[str, Any]) -> Iterator[dict[str, object]]:
    yield {
        "Model": model["name"],
        "Properties": ", ".join(format_header(*target) for target in model["targets"].items()),
        "Versions": len(model["versions"]),
        "Aliases": _format_assignments(model["aliases"]),
        "Instruments": _format_assignments(model["instruments"]),
        "Offline": "enabled" if model["offline"] else None,
        "Created": terminal.format_local_time(model["created_at"]),
    }


def format_version_rows(version: dict[str, Any]) -> Iterator[dict[str, object]]:
    for name, target in version["targets"].items():
        yield {
            "Version": version["version"],
            "Aliases": ", ".join(version["aliases"]),
            "Instruments": ", ".join(version["instruments"]),
            "Adapted from": (parent := version["parent"]) and "{model} {version}".format(**parent),
            "Recipe": format_recipe(version["recipe"]),
            "Property": format_header(name, target["unit"]),
            "Validation": target["validation"]["scheme"],
            "Grouped by": target["grouped_by"],
            "RMSE": format_number(target["validation"]["rmse"]),
            "R²": format_number(target["validation"]["r2"], 2),
        }


def _format_assignments(versions_by_name: dict[str, int]) -> str:
    return ", ".join(f"{name}={number}" for name, number in versions_by_name.items())
