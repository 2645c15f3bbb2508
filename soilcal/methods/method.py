"""The base class of all methods, and the diagnostics that they report."""

import ast
import hashlib
import inspect
import textwrap
from functools import cache
from itertools import pairwise
from typing import Any, cast, get_args

from pydantic import BaseModel, ConfigDict, GetJsonSchemaHandler
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema


class Method(BaseModel):
    """A method's parameters, beside its code.

    A subclass has a `method` literal. Its docstring and its fields' docstrings are what users
    read in the API reference and in the console's form.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def __get_pydantic_json_schema__(
        cls, core_schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        """Add field docstrings lazily: `use_attribute_docstrings` parses source at import."""
        schema = handler(core_schema)
        properties = handler.resolve_ref_schema(schema)["properties"]
        for name, text in cls.get_field_docstrings().items():
            if name in properties:
                properties[name].setdefault("description", text)
        return schema

    @classmethod
    def get_field_docstrings(cls) -> dict[str, str]:
        """Return each documented field's docstring. A subclass's overrides its base class's."""
        base_classes = reversed(cls.__mro__[: cls.__mro__.index(Method)])
        return dict(item for base in base_classes for item in _parse_field_docstrings(base))


@cache
def _parse_field_docstrings(model_class: type) -> list[tuple[str, str]]:
    try:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(model_class))).body
    except OSError, TypeError:  # Declared in a notebook.
        return []
    docstrings = []
    for pair in pairwise(cast(ast.ClassDef, definition).body):
        match pair:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                docstrings.append((name, inspect.cleandoc(text)))
    return docstrings


def get_method_classes(stage: Any) -> tuple[type[Any], ...]:
    """Return the classes in a stage's annotated union, such as `AnyRegressor`."""
    return get_args(get_args(stage)[0])


class Curve(BaseModel):
    """A line plot. Without `x_label`, `x` holds band positions."""

    title: str
    x_label: str | None = None
    y_label: str
    x: list[float]
    y: list[float]
    chosen: float | None = None
    threshold: float | None = None


class ScoreSurface(BaseModel):
    """A score over two parameters: `z[i][j]` belongs to `x[i]` and `y[j]`."""

    title: str
    x_label: str
    y_label: str
    z_label: str
    x: list[float]
    y: list[float]
    z: list[list[float]]
    chosen: tuple[float, float]


class Findings(BaseModel):
    """Diagnostics of a selector or regressor, for reports. They do not affect predictions."""

    chosen: dict[str, int | float | str] = {}
    notes: list[str] = []
    curves: list[Curve] = []
    surfaces: list[ScoreSurface] = []
    band_sets: dict[str, list[float]] = {}
    rules: list[str] = []


def derive_seed(seed: int, *labels: object) -> int:
    """Derive a seed from `seed` and `labels` that is the same in every process."""
    digest = hashlib.sha256(repr((seed, *map(str, labels))).encode()).digest()
    return int.from_bytes(digest[:4]) >> 1
