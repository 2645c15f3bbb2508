"""Chart specifications, shared by reports and the console."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, model_validator

Number = Annotated[float, Field(ge=-1e100, le=1e100)]
Color = Literal["blue", "orange", "green", "purple", "gray"]


class ChartElement(BaseModel, extra="forbid"):
    pass


class Series(ChartElement):
    """A data series. A null in `y` breaks a line. For bars, `x` holds the bin edges."""

    kind: Literal["line", "faint", "points", "stems", "bars"] = "line"
    x: list[Number] = Field(fail_fast=True)
    y: list[Number | None] = Field(fail_fast=True)
    names: list[str] = Field([], fail_fast=True, description="The label of each point.")
    label: str | None = None
    tone: Color = "blue"


class GuideLine(ChartElement):
    """A dashed line across a plot."""

    axis: Literal["x", "y"] = "y"
    at: Number
    label: str = ""


class Strip(ChartElement):
    """Ranges of the x axis, marked below a plot."""

    label: str
    spans: list[tuple[Number, Number]] = Field(fail_fast=True)
    tone: Color = "gray"


class Plot(ChartElement):
    kind: Literal["plot"] = "plot"
    title: str
    note: str = ""
    x_label: str
    y_label: str
    series: list[Series] = Field(max_length=50)
    guides: list[GuideLine] = Field([], fail_fast=True)
    strips: list[Strip] = Field([], fail_fast=True)
    diagonal: bool = Field(False, description="Gives both axes one range, and the 1:1 line.")
    descending: bool = Field(False, description="Reverses the x axis, as for wavenumbers.")


class Heatmap(ChartElement):
    """A grid of coloured cells, with values indexed as `z[row][column]`."""

    kind: Literal["heatmap"] = "heatmap"
    title: str
    note: str = ""
    x_label: str = ""
    y_label: str = ""
    z_label: str
    columns: list[str] = Field(min_length=1, max_length=200)
    rows: list[str] = Field(min_length=1, max_length=200)
    z: list[Annotated[list[Number | None], Field(fail_fast=True)]] = Field(fail_fast=True)
    chosen: tuple[int, int] | None = Field(None, description="The row and column to outline.")
    diverging: bool = Field(False, description="Uses a diverging colour scale from -1 to 1.")

    @model_validator(mode="after")
    def _validate_shape(self) -> Self:
        if [len(row) for row in self.z] != [len(self.columns)] * len(self.rows):
            raise ValueError("z needs a list for each row, with a value for each column")
        return self


Chart = Annotated[Plot | Heatmap, Field(discriminator="kind")]
