"""The fields of every stored record, by format version.

`python -m tests.compatibility.stored_fields` adds new records to the current format's file.
"""

import json
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages
from typing import Annotated, Literal, Union, get_args, get_origin

from numpy.typing import NDArray
from pydantic import BaseModel

import soilcal
from soilcal.core.format_migrations import FORMAT_VERSION
from soilcal.core.serialization import SerializableRecord
from soilcal.methods.method import Method

FORMATS = Path(__file__).with_name("formats")
# A task's output lasts for one job, which restarts under another release.
TRANSIENT = (
    "soilcal.plans",
    "soilcal.adaptation",
    "soilcal.field.sampling.spatial_model",
    "soilcal.fitting",
    "soilcal.methods.selection",
)


def describe_type(annotation):
    """Describe a type without class names, so that renaming a class changes nothing."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return describe_type(arguments[0])
    if origin is Literal:
        return "str"
    if origin is NDArray:
        return f"{arguments[0].__name__} array"
    if origin is Union:
        return " | ".join(sorted(set(map(describe_type, arguments))))
    if origin:
        return (
            f"{origin.__name__}[{', '.join(describe_type(a) for a in arguments if a is not ...)}]"
        )
    if issubclass(annotation, SerializableRecord):
        return getattr(annotation, "record", "record")
    if issubclass(annotation, Method):
        return "method"
    if issubclass(annotation, BaseModel):
        fields = ", ".join(
            f"{name}: {shape}" for name, shape in describe_fields(annotation).items()
        )
        return f"{{{fields}}}"
    return annotation.__name__


def describe_fields(model_type):
    return {
        name: describe_type(field.annotation)
        for name, field in sorted(model_type.model_fields.items())
    }


def get_declared_records():
    for module in walk_packages(soilcal.__path__, "soilcal."):
        import_module(module.name)
    return {
        name: describe_fields(kind)
        for name, kind in sorted(SerializableRecord.registry.items())
        if kind.__module__.startswith("soilcal.") and not kind.__module__.startswith(TRANSIENT)
    }


def load_recorded_records(version):
    return json.loads((FORMATS / f"{version}.json").read_text())


if __name__ == "__main__":
    path = FORMATS / f"{FORMAT_VERSION}.json"
    records = get_declared_records() | (
        load_recorded_records(FORMAT_VERSION) if path.exists() else {}
    )
    path.write_text(json.dumps(records, indent=1) + "\n")
