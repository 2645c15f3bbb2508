"""The parameters of an adaptation. To add a method, write a module and extend `AnyAdapter`."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from soilcal.adaptation.direct_standardisation import DirectStandardisation
from soilcal.adaptation.local_gaussian_process import GaussianProcessAdapter
from soilcal.adaptation.slope_and_bias import SlopeAndBias
from soilcal.adaptation.weighted_refit import WeightedRefit
from soilcal.methods.method import Method


class AutoAdapter(Method):
    """Automatic choice of method from the available pairs, local values and parent dataset."""

    method: Literal["auto"] = "auto"


AnyAdapter = Annotated[
    AutoAdapter | DirectStandardisation | WeightedRefit | SlopeAndBias | GaussianProcessAdapter,
    Field(discriminator="method"),
]
AdapterName = Literal[
    "auto", "direct_standardisation", "weighted_refit", "slope_and_bias", "local_gaussian_process"
]


def _expand_method_name(value: Any) -> Any:
    return {"method": value} if isinstance(value, str) else value


class AdaptationSpec(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    method: Annotated[
        AnyAdapter,
        BeforeValidator(_expand_method_name, json_schema_input_type=AdapterName | AnyAdapter),
    ] = AutoAdapter()
    """A method's name, or its name and parameters."""
    targets: Annotated[list[str], Field(min_length=1, max_length=100)] | None = None
    """By default, all of the parent's targets that have pairs or enough laboratory values."""
    group_by: str | Literal[False] | None = None
    """The grouping column for local laboratory values, as in a calibration."""
    seed: int = Field(0, ge=0, le=2**53)
