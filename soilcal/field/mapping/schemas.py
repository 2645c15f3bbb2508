"""Options and summaries of maps. The API imports this module, so it has no slow imports."""

import re
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, field_validator

from soilcal.core.results import Reason

BoundedName = Annotated[str, Field(max_length=255)]
MIN_DENSITY, MAX_DENSITY = 0.05, 2.65
DEPTH_RANGE_PATTERN = re.compile(r"\[?\s*(\d+(?:\.\d+)?)\s*[-–,]\s*(\d+(?:\.\d+)?)\s*\]?")


class MapOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    cell_size: float | None = Field(
        default=None, gt=0, le=1000, description="In metres; by default, from the pass spacing."
    )
    zones: int = Field(default=3, ge=1, le=30, description="The number of zones.")
    zone_by: BoundedName | None = Field(
        default=None, description="The property that defines the zones; by default, all."
    )
    least_area: float | None = Field(
        default=None, gt=0, description="Minimum zone area in ha; by default, 1/4 of the mean."
    )
    depth_cm: float | None = Field(
        default=None,
        gt=0,
        le=300,
        description="For a carbon stock: the sampled thickness, if the samples state no depth.",
    )
    bulk_density: float | None = Field(
        default=None,
        ge=MIN_DENSITY,
        le=MAX_DENSITY,
        description="In g/cm³, for readings whose density is neither measured nor predicted.",
    )
    carbon: BoundedName | None = Field(
        default=None, description="The carbon property, if its name is not recognized."
    )
    layer: tuple[float, float] | BoundedName | None = Field(
        default=None, description="The depth layer to map: a range such as 0-30, or a label."
    )
    year: int | None = Field(
        default=None, ge=1800, le=2999, description="The sampling year to map."
    )

    @field_validator("layer", mode="before")
    @classmethod
    def _parse_layer(cls, value: object) -> object:
        if isinstance(value, str):
            match = DEPTH_RANGE_PATTERN.fullmatch(value.strip()) if len(value) <= 255 else None
            return match.groups() if match else value.strip() or None
        return value


class StockBasis(BaseModel):
    depth: str = Field(description="The stock's depth layer, and the source of that depth.")
    bulk_density: str | None = Field(description="Density sources; null if carbon is per volume.")


class MeanEstimate(BaseModel):
    mean: float
    lower: float
    upper: float

    def scale_by(self, factor: float) -> MeanEstimate:
        return MeanEstimate(**{name: factor * value for name, value in self})


class PropertyMean(MeanEstimate):
    unit: str | None
    reported: str = Field(description="The mean under the model's reporting rules.")
    reported_lower: str
    reported_upper: str
    stock: MeanEstimate | None = Field(None, description="The carbon stock, in t/ha.")


class MappedProperty(PropertyMean):
    cores: int = Field(description="The number of this field's cores that the mean uses.")
    core_adjustment: float = Field(
        0, description="The cores' weighted residual, added to the raster's mean."
    )
    classes: list[float] = Field(description="The limits between the legend's classes.")
    stock_basis: StockBasis | None = None


class Zone(BaseModel):
    zone: int
    area_ha: float
    targets: dict[str, PropertyMean]


class MapSummary(BaseModel):
    targets: dict[str, MappedProperty] = Field(description="The field's means, weighted by area.")
    zones: list[Zone]
    layer: str | None = Field(None, description="The mapped layer, if the readings state one.")
    area_ha: float
    cell_size: float
    crs: str = Field(description="The coordinate system of the rasters.")
    coverage: float
    readings: dict[str, int] = Field(description="Counts of used readings, and excluded by reason.")
    warnings: list[Reason]


class LegendClass(BaseModel):
    lower: float | None = Field(description="The inclusive lower limit; null for the first class.")
    label: str
    color: str = Field(description="As #rrggbb.")


class RasterPreview(BaseModel):
    """A raster, downsampled for display."""

    width: int
    height: int
    cell_size: float
    corners: list[list[float]] = Field(description="Top left, top right, bottom left; in WGS84.")
    cells: list[int] = Field(description="Row-major indices of the cells inside the field.")
    values: list[float]
    errors: list[float]
    zone_labels: list[list[float]] = Field(description="The position of each zone's label.")
    value_legend: list[LegendClass]
    error_legend: list[LegendClass]
