"""`soilcal datasets`: upload, search, derive and export datasets."""

from pathlib import Path
from typing import Annotated, Any

import typer

from service.cli import options
from service.cli.connection import ServerOptions, connect_client
from service.cli.formatters import terminal
from service.cli.option_groups import CommandGroup
from service.cli.options import AsJson, Force, make_option
from service.cli.reading_options import Crs, DatasetUpload, IdColumn, Sheet, Units
from service.cli.recipe_parser import parse_assignments
from service.client import build_path

app = CommandGroup(help="Upload, search and derive datasets.", no_args_is_help=True)

DatasetId = Annotated[str, typer.Argument(help="From `soilcal datasets list`.")]
Name = Annotated[str | None, typer.Option(help="The new dataset's name.")]
Methods = Annotated[
    list[str] | None,
    make_option("Reading", "A laboratory method, such as P=Olsen.", "--lab-method"),
]
MixMethods = Annotated[
    bool, make_option("Reading", "Accept several methods for one property.", "--mix-methods")
]
Reason = Annotated[str | None, typer.Option(help="The reason to record in the lineage.")]


@app.command("list")
def list_datasets(server: ServerOptions, as_json: AsJson = False) -> None:
    """List the datasets, newest first."""
    with connect_client(server) as client:
        items = client.list_all("/v1/datasets")
    rows = [
        _summarize_dataset(item) | {"Created": terminal.format_local_time(item["created_at"])}
        for item in items
    ]
    empty_message = "There are none yet. Make one with `soilcal datasets upload`."
    terminal.print_list(items, as_json, rows, empty_message)


@app.command("upload")
def upload_dataset(
    server: ServerOptions,
    source: DatasetUpload,
    name: Name = None,
    methods: Methods = None,
    mix_methods: MixMethods = False,
    as_json: AsJson = False,
) -> None:
    """Create a dataset from files."""
    fields = {"name": name, "mix_methods": mix_methods}
    methods_by_property = parse_assignments(methods)
    with connect_client(server) as client:
        _print_dataset(source.upload_files(client, methods=methods_by_property, **fields), as_json)


@app.command("add-values")
def add_values(
    server: ServerOptions,
    dataset: DatasetId,
    table: Annotated[Path, typer.Argument(help="Ids and values.", exists=True, dir_okay=False)],
    name: Name = None,
    reason: Reason = None,
    id_column: IdColumn = None,
    sheet: Sheet = None,
    units: Units = None,
    methods: Methods = None,
    mix_methods: MixMethods = False,
    crs: Crs = None,
    as_json: AsJson = False,
) -> None:
    """Create a copy of a dataset with additional laboratory values."""
    fields = {"name": name, "reason": reason, "id_column": id_column, "sheet": sheet, "crs": crs}
    fields |= _build_property_fields(units, methods, mix_methods)
    with connect_client(server) as client:
        path = build_path("datasets", dataset, "references")
        _print_dataset(client.upload(path, [("file", table)], None, **fields), as_json)


@app.command("derive")
def derive_dataset(
    server: ServerOptions,
    parents: Annotated[list[str], typer.Argument(help="Dataset ids. Several are merged.")],
    name: Name = None,
    where: Annotated[
        list[str] | None,
        typer.Option(help="Keep only these: site=north,south; site!=east; depth=0..30; pH=..7"),
    ] = None,
    exclude: Annotated[list[str] | None, typer.Option(help="A sample id to exclude.")] = None,
    correct: Annotated[list[str] | None, typer.Option(help="Such as S12:SOC=1.8.")] = None,
    reason: Reason = None,
    units: Units = None,
    methods: Methods = None,
    mix_methods: MixMethods = False,
    as_json: AsJson = False,
) -> None:
    """Create a dataset by merging, filtering or correcting existing ones."""
    body = {
        "parents": parents,
        "name": name,
        "where": _parse_conditions(where or []),
        "exclude": exclude or [],
        "corrections": _parse_corrections(correct or []),
        "reason": reason,
    } | _build_property_fields(units, methods, mix_methods)
    with connect_client(server) as client:
        _print_dataset(client.post(build_path("datasets", "derived"), body), as_json)


@app.command("samples")
def list_samples(
    server: ServerOptions,
    dataset: DatasetId,
    search: Annotated[str, typer.Argument(help="Part of an id or a label.")] = "",
    as_json: AsJson = False,
) -> None:
    """List a dataset's samples and their values."""
    with connect_client(server) as client:
        items = client.list_all(build_path("datasets", dataset, "samples"), search=search)
    rows = [{"Sample": item["id"]} | item["columns"] for item in items]
    terminal.print_list(items, as_json, rows, "None was found.")


@app.command("export")
def export_dataset(
    server: ServerOptions,
    dataset: DatasetId,
    output: Annotated[Path, typer.Option("--output", "-o", help="A CSV file.", dir_okay=False)],
    force: Force = False,
) -> None:
    """Save a dataset as a table, with its units and laboratory methods."""
    options.check_output_path(output, force)
    with connect_client(server) as client:
        output.write_bytes(client.request("GET", build_path("datasets", dataset, "export")).content)


def _build_property_fields(
    units: list[str] | None, methods: list[str] | None, mix_methods: bool
) -> dict[str, Any]:
    return {
        "units": parse_assignments(units),
        "methods": parse_assignments(methods),
        "mix_methods": mix_methods,
    }


def _parse_conditions(texts: list[str]) -> dict[str, Any]:
    conditions = dict(_parse_condition(*pair) for pair in parse_assignments(texts).items())
    if len(conditions) < len(texts):
        detail = "give each column once, as in site!=east,west or pH=5..7"
        raise typer.BadParameter(detail, param_hint="--where")
    return conditions


def _parse_condition(column: str, expression: str) -> tuple[str, Any]:
    if ".." in expression:
        bounds = zip(("min", "max"), expression.split("..", 1), strict=True)
        if column.endswith("!"):
            raise typer.BadParameter("a range cannot be used with !=", param_hint="--where")
        return column, {bound: text for bound, text in bounds if text}
    values = [value.strip() for value in expression.split(",")]
    return (
        (column[:-1].strip(), {"other_than": values}) if column.endswith("!") else (column, values)
    )


def _parse_corrections(texts: list[str]) -> dict[str, dict[str, str]]:
    corrections: dict[str, dict[str, str]] = {}
    for cell, value in parse_assignments(texts).items():
        sample, _, column = cell.partition(":")
        if not column:
            raise typer.BadParameter(f"write {cell!r} as SAMPLE:COLUMN", param_hint="--correct")
        corrections.setdefault(sample, {})[column] = value
    return corrections


def _summarize_dataset(dataset: dict[str, Any]) -> dict[str, Any]:
    return {
        "Dataset": dataset["id"],
        "Name": dataset["name"],
        "Samples": dataset["samples"],
        "Properties": ", ".join(dataset["properties"]),
    }


def _print_dataset(dataset: dict[str, Any], as_json: bool) -> None:
    terminal.print_warnings(dataset["warnings"])
    summary = terminal.build_key_value_table(_summarize_dataset(dataset))
    terminal.print_response(dataset, as_json, lambda _: [summary, *dataset["lineage"]])
