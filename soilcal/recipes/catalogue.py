"""The catalogue of methods and presets, generated from the method classes."""

from functools import cache
from inspect import cleandoc
from typing import Any

from pydantic import BaseModel, Field

from soilcal.methods.method import get_method_classes
from soilcal.methods.outliers import AnyOutlierRule
from soilcal.methods.preprocessing import AnyStep
from soilcal.methods.regression import AnyRegressor
from soilcal.methods.selection import AnySelector
from soilcal.methods.transforms import AnyTransform
from soilcal.methods.validation import AnyScheme
from soilcal.recipes.presets import PRESETS


class MethodEntry(BaseModel):
    method: str
    description: str
    parameters: dict[str, Any] = Field(description="A JSON Schema of the method's object.")


class PresetEntry(BaseModel):
    description: str
    recipe: dict[str, Any]
    validation: dict[str, Any]


class Catalogue(BaseModel):
    preprocess: list[MethodEntry]
    transform: list[MethodEntry]
    outliers: list[MethodEntry]
    select: list[MethodEntry]
    regress: list[MethodEntry]
    validation: list[MethodEntry]
    presets: dict[str, PresetEntry]


def build_method_entries(stage: Any) -> list[MethodEntry]:
    return [
        MethodEntry(
            method=method.model_fields["method"].default,
            description=cleandoc(method.__doc__ or ""),
            parameters=method.model_json_schema(),
        )
        for method in get_method_classes(stage)
    ]


@cache
def build_catalogue() -> Catalogue:
    return Catalogue(
        preprocess=build_method_entries(AnyStep),
        transform=build_method_entries(AnyTransform),
        outliers=build_method_entries(AnyOutlierRule),
        select=build_method_entries(AnySelector),
        regress=build_method_entries(AnyRegressor),
        validation=build_method_entries(AnyScheme),
        presets={
            name: PresetEntry(**preset.model_dump(mode="json", exclude_none=True))
            for name, preset in PRESETS.items()
        },
    )
