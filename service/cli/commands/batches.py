"""`soilcal batches`: search and export stored results."""

from collections.abc import Iterator
from email.message import Message
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from service.cli import options
from service.cli.connection import ServerOptions, connect_client
from service.cli.downloads import resolve_output_format
from service.cli.formatters import terminal
from service.cli.formatters.predictions import format_export_summary, format_result_rows
from service.cli.option_groups import CommandGroup
from service.cli.options import AsJson, Force, drop_empty
from service.client import build_path

app = CommandGroup(help="Find and export stored results.", no_args_is_help=True)

PAGE_SIZE = 50
GEOJSON_SUFFIXES = {".geojson": "geojson"}


@app.command("list")
def list_batches(
    server: ServerOptions,
    search: Annotated[str | None, typer.Argument(help="Part of a batch's name.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the latest batches."""
    with connect_client(server) as client:
        page = client.get("/v1/batches", limit=PAGE_SIZE, search=search or "")
    rows = [
        {
            "Id": batch["id"],
            "Name": batch["name"],
            "Model": batch["model"],
            "Version": ", ".join({str(source["version"]): None for source in batch["sources"]}),
            "Samples": batch["samples"],
            "OK": batch["statuses"]["ok"],
            "Control": "signal" if _has_signal(batch) else None,
            "Created": terminal.format_local_time(batch["created_at"]),
        }
        for batch in page["items"]
    ]
    terminal.print_response(page, as_json, lambda _: _format_page(rows, page))


@app.command("find")
def find_sample(
    server: ServerOptions,
    sample: Annotated[str, typer.Argument(help="A sample's id, or part of it.")],
    as_json: AsJson = False,
) -> None:
    """Find a sample's results in all batches."""
    with connect_client(server) as client:
        page = client.get("/v1/results", limit=PAGE_SIZE, search=sample)
    rows = _format_results(page)
    terminal.print_response(page, as_json, lambda _: _format_page(rows, page))


@app.command("results")
def list_results(
    server: ServerOptions,
    cursor: Annotated[str, typer.Option(help="The cursor that the previous call printed.")] = "0",
    limit: Annotated[int, typer.Option(min=1, max=1000, help="The most results to get.")] = 1000,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Save them as a .geojson file.", dir_okay=False),
    ] = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """List the results since a cursor, oldest first, and print the next cursor."""
    output_format = resolve_output_format(output, force, GEOJSON_SUFFIXES) if output else "json"
    query = {"cursor": cursor, "limit": limit, "format": output_format}
    with connect_client(server) as client:
        response = client.request("GET", "/v1/results", params=query)
    page = response.json()
    if output:
        output.write_bytes(response.content)
        page = {"file": str(output)} | {name: page[name] for name in ("has_more", "next_cursor")}
    terminal.print_response(page, as_json, _format_cursor_page)


def _format_results(page: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {"Batch": result["batch"], "Model": f"{result['model']} {result['version']}"} | row
        for result in page["items"]
        for row in format_result_rows(result, "Interval")
    ]


def _format_cursor_page(page: dict[str, Any]) -> Iterator[terminal.Block]:
    if "file" in page:
        yield f"Saved {page['file']}"
    else:
        yield terminal.build_table(_format_results(page)) if page["items"] else "No new results."
    state = "More results follow" if page["has_more"] else "For later results"
    yield f"{state}: --cursor {page['next_cursor']}"


def _has_signal(batch: dict[str, Any]) -> bool:
    has_later_signal = any(addendum["code"] == "later_signal" for addendum in batch["addenda"])
    return has_later_signal or bool(batch["signals"] or batch["standing_signals"])


def _format_page(rows: list[dict[str, Any]], page: dict[str, Any]) -> Iterator[terminal.Block]:
    yield terminal.build_table(rows) if rows else "Nothing was found."
    if page["total"] > len(page["items"]):
        yield f"These are the latest {len(page['items'])} of {page['total']:,}."


@app.command("export")
def export_batch(
    server: ServerOptions,
    batch: Annotated[str, typer.Argument(help="The batch's id.")],
    output_format: Annotated[
        Literal["csv", "json", "geojson", "modus", "senaite", "report"],
        typer.Option("--format", help="The file format. A report is printable HTML."),
    ] = "csv",
    include_caution: Annotated[
        bool, typer.Option("--include-caution", help="Include caution values in MODUS and SENAITE.")
    ] = False,
    properties: Annotated[
        list[str] | None,
        typer.Option("--property", help="A property to export. Repeat it for more."),
    ] = None,
    keywords: Annotated[str | None, typer.Option(help="For SENAITE, as SOC:TotalC.")] = None,
    lab_name: Annotated[str | None, typer.Option(help="For MODUS and the report.")] = None,
    collected: Annotated[str | None, typer.Option(help="For MODUS, as 2027-01-04.")] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Default: named after the batch.", dir_okay=False),
    ] = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Export a batch's results as issued, and list the samples that the file omits."""
    query = drop_empty(
        format=output_format, include="caution" if include_caution else "ok", property=properties
    )
    if output_format == "report":
        endpoint, params = "report", drop_empty(lab_name=lab_name)
    else:
        endpoint = "results"
        params = query | drop_empty(keywords=keywords, lab_name=lab_name, collected=collected)
    with connect_client(server) as client:
        response = client.request("GET", build_path("batches", batch, endpoint), params=params)
        path = output or _parse_download_filename(response.headers["Content-Disposition"])
        options.check_output_path(path, force)
        path.write_bytes(response.content)
        held_back = []
        if int(response.headers.get("Soilcal-Samples-Left-Out", 0)):
            held_back = client.list_all(build_path("batches", batch, "held-back"), **query)
        resource = client.get(build_path("batches", batch))
    terminal.print_warnings(resource["warnings"])
    summary = {
        "batch": batch,
        "file": str(path),
        "held_back": held_back,
        "addenda": resource["addenda"],
    }
    terminal.print_response(summary, as_json, format_export_summary)


def _parse_download_filename(content_disposition: str) -> Path:
    """Return the file name in a Content-Disposition header, without any directory part."""
    header = Message()
    header["Content-Disposition"] = content_disposition
    return Path(Path(header.get_filename("results")).name)
