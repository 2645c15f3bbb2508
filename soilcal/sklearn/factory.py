"""Generation of an estimator class from each registered method's declaration."""

import inspect
import textwrap
from types import NoneType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from soilcal.methods.method import Method, get_method_classes
from soilcal.methods.outliers import AnyOutlierRule
from soilcal.methods.preprocessing import AnyStep
from soilcal.methods.regression import AnyRegressor
from soilcal.methods.selection import AnySelector
from soilcal.sklearn.base import MethodEstimator, Parameter
from soilcal.sklearn.outlier_detector import OutlierDetector
from soilcal.sklearn.regressor import MethodRegressor
from soilcal.sklearn.selector import BandSelector
from soilcal.sklearn.transformer import StepTransformer

REQUIRED = inspect.Parameter.empty
DOCSTRING_WIDTH = 92

STAGES: list[tuple[Any, type[MethodEstimator[Any]]]] = [
    (AnyStep, StepTransformer),
    (AnyOutlierRule, OutlierDetector),
    (AnySelector, BandSelector),
    (AnyRegressor, MethodRegressor),
]
# The names in the literature, where they differ from the method classes' names.
ACRONYMS = "ACO CARS FRFS GA ISE LocalPLSR MSC PCR PLSR RFE SNV SPA UVE VIP"
CLASS_NAMES = {name.lower(): name for name in ACRONYMS.split()} | {"savgol": "SavitzkyGolay"}
# Descriptions of the parameters whose defaults come from the rest of a recipe or from a dataset.
DESCRIPTIONS = {
    "engine": "The regressor that scores band subsets. Default: `plsr`.",
    "joins": "The last position of each detector except the last. It must be set.",
}


def build_estimator_classes() -> dict[str, type[MethodEstimator[Any]]]:
    """Build the class of every registered method, keyed by class name."""
    classes = (
        build_estimator_class(method_class, base_class)
        for stage, base_class in STAGES
        for method_class in get_method_classes(stage)
    )
    return {estimator_class.__name__: estimator_class for estimator_class in classes}


def build_estimator_class(
    method_class: type[Method], base_class: type[MethodEstimator[Any]]
) -> type[MethodEstimator[Any]]:
    """Build the subclass of `base_class` that has the parameters of `method_class`."""
    name = CLASS_NAMES.get(method_class.__name__.lower(), method_class.__name__)
    parameters = [*_list_method_parameters(method_class), *base_class.extra_parameters]
    namespace = {
        "__module__": "soilcal.sklearn",
        "__doc__": _build_docstring(method_class, parameters, base_class.attributes_docstring),
        "__init__": _build_constructor(name, parameters),
        "method_class": method_class,
    }
    return type(name, (base_class,), namespace)


def _list_method_parameters(method_class: type[Method]) -> list[Parameter]:
    """Return the method's parameters, with the required ones first."""
    descriptions = method_class.get_field_docstrings() | DESCRIPTIONS
    parameters = [
        Parameter(
            name,
            _format_annotation(field.annotation),
            REQUIRED if field.is_required() else field.get_default(call_default_factory=True),
            descriptions.get(name, ""),
        )
        for name, field in method_class.model_fields.items()
        if name != "method"
    ]
    return sorted(parameters, key=lambda parameter: parameter.default is not REQUIRED)


def _format_annotation(annotation: Any) -> str:
    """Return `annotation` as source text, without pydantic's constraints."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is None:
        return "None" if annotation is NoneType else annotation.__name__
    if origin is Annotated:
        return _format_annotation(arguments[0])
    if origin is Literal:
        return f"Literal[{', '.join(map(repr, arguments))}]"
    if origin is Union:
        return " | ".join(map(_format_annotation, arguments))
    return f"{origin.__name__}[{', '.join(map(_format_annotation, arguments))}]"


def _build_constructor(class_name: str, parameters: list[Parameter]) -> Any:
    """Compile an `__init__` that stores its arguments. Optional parameters are keyword-only.

    As in `dataclasses`, source text gives a real signature, and Python's own argument errors.
    """
    declarations = [
        f"{name}: {annotation!r}" + ("" if default is REQUIRED else f" = {default!r}")
        for name, annotation, default, _ in parameters
    ]
    required_count = sum(parameter.default is REQUIRED for parameter in parameters)
    if required_count < len(parameters):
        declarations.insert(required_count, "*")
    body = "; ".join(f"self.{parameter.name} = {parameter.name}" for parameter in parameters)
    namespace: dict[str, Any] = {"__name__": "soilcal.sklearn"}
    exec(f"def __init__(self, {', '.join(declarations)}) -> None: {body or 'pass'}", namespace)
    constructor = namespace["__init__"]
    constructor.__qualname__ = f"{class_name}.__init__"
    return constructor


def _build_docstring(
    method_class: type[Method], parameters: list[Parameter], attributes: str
) -> str:
    paragraphs = inspect.cleandoc(method_class.__doc__ or "").split("\n\n")
    arguments = [
        textwrap.fill(
            f"{parameter.name}: {parameter.description}",
            DOCSTRING_WIDTH,
            initial_indent=" " * 4,
            subsequent_indent=" " * 8,
        )
        for parameter in parameters
    ]
    sections = [
        *(textwrap.fill(paragraph, DOCSTRING_WIDTH) for paragraph in paragraphs),
        "\n".join(["Args:", *arguments]),
        "Attributes:\n" + textwrap.indent(inspect.cleandoc(attributes), " " * 4),
    ]
    return "\n\n".join(sections) + "\n"
