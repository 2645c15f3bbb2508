"""Nested parameters of a recipe, such as `recipe__regress__components`."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from pydantic import TypeAdapter, ValidationError

from soilcal.recipes.presets import PRESETS
from soilcal.recipes.recipe import Recipe, coerce_to_list
from soilcal.recipes.specs import AnyRecipe
from soilcal.sklearn.errors import EstimatorInputError
from soilcal.sklearn.validation import convert_numpy_values

RECIPE_ADAPTER = TypeAdapter[Any](AnyRecipe)


def get_recipe_parameters(recipe: Any) -> dict[str, Any]:
    """Return every nested parameter, with defaults. `auto` and invalid recipes have none."""
    try:
        model = RECIPE_ADAPTER.validate_python(convert_numpy_values(_expand_preset(recipe)))
    except ValidationError:
        return {}
    return {} if isinstance(model, str) else dict(_flatten("recipe", model.model_dump()))


def set_recipe_parameters(recipe: Any, parameters: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of `recipe` with nested `parameters`. Their values are validated in `fit`.

    Raises:
        ValueError: If the recipe has no such parameter.
    """
    stages = deepcopy(_expand_preset(recipe))
    # A stage is replaced before its own parameters are set.
    for name in sorted(parameters, key=lambda name: name.count("__")):
        value, (_, *path) = parameters[name], name.split("__")
        prefix = f"Invalid parameter {name}={value!r}"
        if not isinstance(stages, dict):
            detail = f"{prefix}: recipe={recipe!r} has no stages. Use a preset or a dict."
            raise EstimatorInputError("bad_parameter", detail)
        try:
            _set_nested_value(stages, path, deepcopy(value))
        except LookupError as error:
            raise EstimatorInputError("bad_parameter", f"{prefix}: {error}.") from None
    _validate_names(stages, parameters)
    return stages


def _expand_preset(recipe: Any) -> Any:
    is_preset = isinstance(recipe, str) and recipe in PRESETS
    return PRESETS[recipe].recipe.model_dump(exclude_unset=True) if is_preset else recipe


def _flatten(prefix: str, node: Any) -> Iterator[tuple[str, Any]]:
    """Yield the name and value of everything below `node`. Steps in a list are named by index."""
    children: Any = ()
    if isinstance(node, dict):
        children = node.items()
    elif isinstance(node, list) and all(isinstance(item, dict) for item in node):
        children = enumerate(node)
    for key, child in children:
        yield f"{prefix}__{key}", child
        yield from _flatten(f"{prefix}__{key}", child)


def _set_nested_value(node: Any, path: list[str], value: Any) -> None:
    name, *remaining_path = path
    key = name if isinstance(node, dict) else _find_step_index(node, name)
    if not remaining_path:
        node[key] = value
        return
    if key == "regress":
        node.setdefault(key, {"method": Recipe().regress.method})
    elif key == "outliers":
        node[key] = coerce_to_list(node.get(key))
    child = node.get(key) if isinstance(node, dict) else node[key]
    if not isinstance(child, dict | list):
        raise LookupError(f"the recipe's {name} is {child!r}, which has no parameters")
    _set_nested_value(child, remaining_path, value)


def _find_step_index(steps: list[Any], name: str) -> int:
    """Return the index of the step that `name` identifies, by its index or its method."""
    methods = [step.get("method") if isinstance(step, dict) else step for step in steps]
    if name.isdecimal() and int(name) < len(steps):
        return int(name)
    if methods.count(name) != 1:
        raise LookupError(f"{name!r} is not the index or the name of exactly one of {methods}")
    return methods.index(name)


def _validate_names(stages: dict[str, Any], parameters: dict[str, Any]) -> None:
    try:
        RECIPE_ADAPTER.validate_python(stages)
    except ValidationError as error:
        unknown = {item["loc"][-1] for item in error.errors() if item["type"] == "extra_forbidden"}
        for name, value in parameters.items():
            if (key := name.rpartition("__")[2]) in unknown:
                detail = f"Invalid parameter {name}={value!r}: the stage has no parameter {key!r}."
                raise EstimatorInputError("bad_parameter", detail) from None
