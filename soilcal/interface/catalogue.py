"""The public functions `list_methods` and `list_presets`."""

from typing import Any

import polars as pl

from soilcal.core.errors import InputError
from soilcal.recipes.catalogue import build_catalogue


def list_methods(stage: str | None = None) -> pl.DataFrame:
    """List the methods that a recipe or validation can name.

    Args:
        stage: "preprocess", "transform", "outliers", "select", "regress" or "validation". By
            default, all of them.

    Returns:
        One row per method: `stage`, `method`, `description`, and the names of its `parameters`.

    Raises:
        InputError: If `stage` is unknown.
    """
    stages = {name: entries for name, entries in build_catalogue() if name != "presets"}
    if stage not in (None, *stages):
        raise InputError("unknown_stage", f"stage must be one of {list(stages)}; got {stage!r}.")
    rows = [
        (
            name,
            entry.method,
            " ".join(entry.description.split()),
            [parameter for parameter in entry.parameters["properties"] if parameter != "method"],
        )
        for name, entries in stages.items()
        for entry in entries
        if stage in (None, name)
    ]
    schema = pl.Schema({"stage": str, "method": str, "description": str, "parameters": list[str]})
    return pl.DataFrame(rows, schema, orient="row")


def list_presets() -> dict[str, dict[str, Any]]:
    """Return each preset's `description`, `recipe` and `validation`, by name.

    The dicts are copies, which can be edited and passed to `calibrate`.
    """
    return {name: preset.model_dump() for name, preset in build_catalogue().presets.items()}
