"""The types of JSON that the API returns as it was stored.

The API does not validate that JSON, so that what an earlier release stored is always returned.
"""

from dataclasses import fields
from functools import cache
from types import get_original_bases
from typing import Annotated, Any, Literal, Union, get_args

from pydantic import BaseModel, Field, create_model
from pydantic.alias_generators import to_pascal

from service.api.jobs.schemas import JobResource
from soilcal.methods.validation import AnyScheme
from soilcal.prediction.predict import PredictionOptions
from soilcal.recipes.recipe import Ensemble, Recipe
from soilcal.recipes.specs import AnyRecipe
from worker.jobs.base import JobHandler
from worker.jobs.batch import BatchJobResult, BatchJobSpec
from worker.jobs.comparison import ComparisonJobSpec
from worker.jobs.handlers import JOB_HANDLERS
from worker.jobs.prediction import PredictionJobSpec


def build_job_union() -> Any:
    """Return the union of one job model per kind, discriminated by `kind`."""
    job_models = tuple(map(_build_job_model, JOB_HANDLERS.values()))
    return Annotated[Union[job_models], Field(discriminator="kind")]  # noqa: UP007


def _build_job_model(handler: type[JobHandler[Any, Any]]) -> type[BaseModel]:
    spec_type, result_type = get_args(get_original_bases(handler)[0])
    if issubclass(spec_type, PredictionJobSpec):
        spec_type = _flatten_options(spec_type)
    definitions: dict[str, Any] = {
        "kind": Literal[handler.kind],
        "spec": spec_type,
        "result": (result_type | None, Field(description="Null unless the job has succeeded.")),
    }
    return create_model(f"{to_pascal(handler.kind)}Job", __base__=JobResource, **definitions)


@cache
def _flatten_options(spec_type: type[PredictionJobSpec]) -> type[BaseModel]:
    """Return the model of the spec's JSON, which has the fields of `options` at the top level."""
    definitions: dict[str, Any] = {
        name: (field.annotation, field)
        for name, field in spec_type.model_fields.items()
        if name != "options"
    }
    defaults = PredictionOptions()
    for option in fields(PredictionOptions):
        definitions[option.name] = (option.type, getattr(defaults, option.name))
    return create_model(spec_type.__name__, **definitions)


# By schema name and field name.
FIELD_TYPES: dict[tuple[str, str], Any] = {
    ("BatchSubmission", "kind"): Literal["batch"],
    ("BatchSubmission", "result"): BatchJobResult | None,
    ("BatchSubmission", "spec"): _flatten_options(BatchJobSpec),
    ("ComparisonResource", "spec"): ComparisonJobSpec,
    ("ComparisonSummary", "spec"): ComparisonJobSpec,
    ("LeaderboardRow", "recipe"): AnyRecipe,
    ("LeaderboardRow", "scheme"): AnyScheme,
    ("MemberDescription", "recipe"): Recipe,
    ("PresetEntry", "recipe"): Recipe | Ensemble,
    ("PresetEntry", "validation"): AnyScheme,
    ("VersionResource", "recipe"): AnyRecipe,
    ("VersionResource", "validation"): AnyScheme,
}
