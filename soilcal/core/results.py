"""Prediction results and their statuses."""

from typing import Literal, get_args

from pydantic import BaseModel, Field

Status = Literal["ok", "caution", "rejected", "invalid"]
STATUSES: tuple[Status, ...] = get_args(Status)


class Reason(BaseModel):
    code: str
    message: str


class Distance(BaseModel):
    distance: float
    limit: float


class Prediction(BaseModel):
    value: float | None
    lower: float | None
    upper: float | None
    unit: str | None
    status: Status
    reasons: list[Reason]
    reported: str | None = Field(
        None, description="The value as reported: rounded, or a limit such as <0.2."
    )
    reported_lower: str | None = None
    reported_upper: str | None = None
    unclipped: float | None = Field(
        None, description="The raw prediction, if it was outside the property's valid range."
    )
    domain: dict[str, Distance] = Field(
        default_factory=dict, description="Distances from the model's training spectra."
    )


class Result(BaseModel):
    id: str
    status: Status
    reasons: list[Reason]
    predictions: dict[str, Prediction]
    model: str | None = None
    version: int | None = None
    instrument: str | None = None
