"""Diagnostics of a run's calibration on its own cores."""

from pydantic import BaseModel, Field

from soilcal.model.description import ListedSample


class CoreDiagnostics(BaseModel):
    """Diagnostics of one property. Errors are those of held-out cores, in the property's unit."""

    cores: int
    rmse: float
    spectra_rmse: float = Field(description="The RMSE from spectra alone.")
    position: float = Field(description="The probability that position is informative.")
    conductivity: float | None = Field(description="The same for conductivity; null without it.")
    has_skill: bool = Field(description="Whether `rmse` is clearly below that of the cores' mean.")
    held_out: dict[str, float] = Field(description="Each core's held-out prediction, by id.")
    left_out: list[ListedSample] = Field([], description="The excluded cores, with reasons.")
