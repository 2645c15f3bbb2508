"""Options that control how input files are read, and the dataset upload that uses them."""

from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from service.cli.formatters import terminal
from service.cli.options import make_option
from service.cli.recipe_parser import parse_assignments
from service.client import Client

make_reading_option = partial(make_option, "Reading")

Files = Annotated[
    list[Path] | None,
    typer.Argument(help="Tables, instrument files or archives.", exists=True, dir_okay=False),
]
IdColumn = Annotated[str | None, make_reading_option("The column of sample ids.")]
Sheet = Annotated[str | None, make_reading_option("A workbook's sheet. Default: the fullest.")]
Crs = Annotated[str | None, make_reading_option("The CRS of projected coordinates: EPSG:32654.")]
Instrument = Annotated[str | None, make_reading_option("The instrument that made the scans.")]
Units = Annotated[
    list[str] | None, make_reading_option("A unit, such as SOC=%. Repeat it for more.", "--unit")
]


@dataclass
class SpectraOptions:
    """Reading options for any spectra, including a field run's. Named as the API's form fields."""

    signal: Annotated[
        Literal["reflectance", "reflectance_percent", "absorbance"] | None,
        make_reading_option(
            "reflectance, reflectance_percent or absorbance. Required unless the format states it.",
            metavar="NAME",
        ),
    ] = None
    axis_unit: Annotated[
        Literal["nm", "cm-1"] | None, make_reading_option("Required outside 300 to 2,600 nm.")
    ] = None
    id_column: IdColumn = None
    crs: Crs = None


@dataclass
class ReadingOptions(SpectraOptions):
    """Reading options for tables, workbooks and instrument files of samples."""

    id_pattern: Annotated[
        str | None, make_reading_option("A regular expression for the id in a name, or auto.")
    ] = None
    sheet: Sheet = None


@dataclass
class DatasetUpload(ReadingOptions):
    """The files and reading options of a new dataset, validated before any request is sent."""

    files: Files = None
    references: Annotated[
        Path | None,
        make_reading_option("Laboratory values, joined on sample id.", exists=True, dir_okay=False),
    ] = None
    reference_id_column: Annotated[
        str | None, make_reading_option("The column of sample ids in --references.")
    ] = None
    reference_sheet: Annotated[
        str | None, make_reading_option("The sheet that holds the laboratory values.")
    ] = None
    units: Units = None
    instrument: Instrument = None
    joins: Annotated[str | None, make_reading_option("Detector joins, such as 1000,1800.")] = None

    def __post_init__(self) -> None:
        if not self.files:
            raise typer.BadParameter("give the dataset's files, or --dataset")
        self._units_by_property = parse_assignments(self.units)

    def upload_files(self, client: Client, **extra_fields: Any) -> dict[str, Any]:
        """Create the dataset, and return its resource."""
        form: dict[str, Any] = (
            self._get_values() | extra_fields | {"units": self._units_by_property}
        )
        parts = [("file", file) for file in form.pop("files")]
        if references := form.pop("references"):
            parts.append(("references", references))
        with terminal.create_console(stderr=True).status("Reading the spectra"):
            return client.upload("/v1/datasets", parts, **form)

    def _get_values(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(DatasetUpload)}


@dataclass
class DatasetSource(DatasetUpload):
    """Files to upload, or the id of an existing dataset."""

    dataset: Annotated[
        str | None, make_reading_option("The id of an existing dataset, instead of files.")
    ] = None

    def __post_init__(self) -> None:
        if not self.dataset:
            super().__post_init__()
        elif any(self._get_values().values()):
            raise typer.BadParameter("--dataset cannot be combined with files or reading options")

    def resolve_dataset_id(self, client: Client) -> str:
        """Return the dataset's id, uploading the files first if there are any."""
        if self.dataset:
            return self.dataset
        dataset = self.upload_files(client)
        terminal.print_note(
            "Dataset {id}: {samples} samples, {bands} bands, "
            "{axis_range[0]:g} to {axis_range[1]:g} {axis_unit}.".format_map(dataset)
        )
        terminal.print_warnings(dataset["warnings"])
        return dataset["id"]
