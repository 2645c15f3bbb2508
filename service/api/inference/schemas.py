"""Request and response schemas of the Open Inference Protocol."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, PositiveInt, StrictFloat, Tag

from service.api.predictions.schemas import PredictionSettings

Datatype = Literal["FP32", "FP64", "INT64"]
OutputName = Literal["value", "lower", "upper", "status", "reason"]
OUTPUT_DATATYPES: dict[OutputName, Datatype] = {
    "value": "FP64",
    "lower": "FP64",
    "upper": "FP64",
    "status": "INT64",
    "reason": "INT64",
}
Numbers = Annotated[list[StrictFloat | None], Field(fail_fast=True)]
TensorData = Annotated[
    Annotated[Numbers, Tag("flat")]
    | Annotated[list[Numbers], Field(fail_fast=True), Tag("nested")],
    Field(union_mode="left_to_right"),
]


class InferenceServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class TensorMetadata(BaseModel):
    name: str
    datatype: Datatype
    shape: list[int] = Field(description="In model metadata, -1 is a free dimension.")


class InferenceModelMetadata(BaseModel):
    name: str
    versions: list[str] = Field(description="The number of the version that is described.")
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class InferenceModelReadiness(BaseModel):
    name: str
    ready: bool


class TensorParameters(BaseModel):
    binary_data_size: int | None = Field(
        None, ge=0, description="The size of the tensor's bytes, which follow the JSON."
    )


class InputTensor(BaseModel):
    name: Literal["spectra"]
    datatype: Literal["FP32", "FP64"]
    shape: list[PositiveInt] = Field(min_length=2, max_length=2, description="Samples, bands.")
    data: TensorData | None = Field(None, description="Row-major. Null is a missing value.")
    parameters: TensorParameters = TensorParameters()


class OutputParameters(BaseModel):
    binary_data: bool | None = Field(None, description="Overrides `binary_data_output`.")


class RequestedOutput(BaseModel):
    name: OutputName
    parameters: OutputParameters = OutputParameters()


class InferenceParameters(PredictionSettings):
    binary_data_output: bool = Field(False, description="Return tensors as bytes after the JSON.")


class InferenceRequest(BaseModel):
    id: str | None = Field(None, max_length=255, description="Echoed in the response.")
    parameters: InferenceParameters = InferenceParameters()
    inputs: list[InputTensor] = Field(min_length=1, max_length=1, fail_fast=True)
    outputs: list[RequestedOutput] | None = Field(
        None, max_length=len(OUTPUT_DATATYPES), fail_fast=True, description="By default, all."
    )


class OutputTensor(TensorMetadata):
    data: list[int] | list[float | None] | None = Field(
        None, description="Row-major, with null for no value. Absent from a binary output."
    )
    parameters: TensorParameters | None = None


class InferenceResponse(BaseModel):
    model_name: str
    model_version: str
    id: str | None = None
    outputs: list[OutputTensor]
