"""The ancestry of an adapted calibration, and its scores before and after adaptation."""

from typing import Literal

from pydantic import BaseModel, Field

from soilcal.core.metrics import Metrics


class Ancestor(BaseModel):
    model: str
    version: int
    dataset: str | None = Field(None, description="The id of its dataset, if on the server.")


class AdaptedTarget(BaseModel):
    methods: list[str] = Field(description="The adaptation methods, in the order applied.")
    reference: Literal["laboratory", "parent"] = Field(
        description="What `before` and `after` are measured against: laboratory values, or the "
        "parent's predictions for the same soils in its own condition."
    )
    before: Metrics | None = Field(description="The parent's scores; null if it cannot predict.")
    after: Metrics = Field(
        description="Cross-validated scores after adaptation, on the same scans."
    )
    parent_rmse: float = Field(description="The parent's RMSE in its own condition.")
    parent_weight: float | None = Field(
        description="The factor on the parent's prediction; null after a refit."
    )


class Adaptation(BaseModel):
    parent: Ancestor
    earlier: list[Ancestor] = Field(description="The parent's own ancestors, oldest first.")
    scans: int = Field(description="The number of usable scans in the new condition.")
    pairs: int = Field(
        description="The number of those with a paired scan in the parent's condition."
    )
    targets: dict[str, AdaptedTarget]
