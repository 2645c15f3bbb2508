"""Parser of the recipe shorthand, such as `absorbance+savgol:window=11,derivative=1+snv`."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import typer

NONE = "none"
PARAMETER_SEPARATOR = re.compile(r",\s*(?=\w+=)")
STEP_SEPARATOR = re.compile(r"\+\s*(?=[a-z])")


def parse_method(text: str) -> dict[str, Any] | None:
    """Parse `name:key=value,...` into a method's JSON object, or `none` into None."""
    if text == NONE:
        return None
    name, _, parameter_text = text.strip().partition(":")
    parameters = parse_assignments(
        PARAMETER_SEPARATOR.split(parameter_text) if parameter_text else []
    )
    return {"method": name} | {key: _parse_value(value) for key, value in parameters.items()}


def parse_steps(text: str) -> list[Any]:
    return [] if text == NONE else [parse_method(step) for step in STEP_SEPARATOR.split(text)]


def parse_transform(text: str) -> Any:
    return text if text == "auto" else parse_method(text)


STAGE_PARSERS = {
    "preprocess": parse_steps,
    "transform": parse_transform,
    "select": parse_method,
    "regress": parse_method,
}


def parse_recipe(text: str) -> Any:
    """Parse a preset name, inline JSON, or the path of a .json file."""
    try:
        if text.lower().endswith(".json"):
            return json.loads(Path(text).read_bytes())
        return json.loads(text) if text.lstrip().startswith(("{", "[")) else text
    except ValueError as error:
        raise typer.BadParameter(f"it is not JSON: {error}", param_hint="--recipe") from error


def parse_assignments(texts: list[str] | None) -> dict[str, str]:
    """Parse `NAME=VALUE` strings into a dictionary."""
    texts = texts or []
    if malformed := [text for text in texts if "=" not in text]:
        raise typer.BadParameter(f"write {malformed[0]!r} as NAME=VALUE")
    return {name.strip(): value.strip() for name, value in (text.split("=", 1) for text in texts)}


def format_method(method: dict[str, Any]) -> str:
    """Format a method's JSON object in the shorthand that `parse_method` reads."""
    parameters = ",".join(
        f"{name}={value if isinstance(value, str) else json.dumps(value, separators=(',', ':'))}"
        for name, value in method.items()
        if name != "method" and value is not None
    )
    return method["method"] + (parameters and f":{parameters}")


def _parse_value(text: str) -> Any:
    with suppress(ValueError):
        value = json.loads(text)
        json.dumps(value, allow_nan=False)  # NaN stays a string, which the API rejects.
        return value
    return text
