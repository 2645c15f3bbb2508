"""`soilcal check-soils`: manage check soils, their control charts and their signals."""

from typing import Annotated, Any

import typer

from service.cli.connection import ServerOptions, connect_client
from service.cli.formatters import terminal
from service.cli.formatters.terminal import format_number
from service.cli.option_groups import CommandGroup
from service.cli.options import AsJson, AuditReason
from service.client import build_path

app = CommandGroup(help="Chart check soils to detect instrument drift.", no_args_is_help=True)

SampleId = Annotated[str, typer.Argument(help="The id under which the check soil is scanned.")]


@app.command("add")
def add_check_soil(
    server: ServerOptions,
    sample_id: SampleId,
    clients: Annotated[
        list[str] | None,
        typer.Option("--client", help="A client that scans it. Repeatable. Default: yours."),
    ] = None,
    reason: AuditReason = None,
) -> None:
    """Chart later samples with this id as a check soil, or change its clients."""
    body = {"clients": clients or None, "reason": reason}
    with connect_client(server) as client:
        soil = client.request("PUT", build_path("check-soils", sample_id), json=body).json()
    terminal.print_blocks(f"{soil['id']} is a check soil, scanned by {', '.join(soil['clients'])}.")


@app.command("remove")
def remove_check_soil(
    server: ServerOptions, sample_id: SampleId, reason: AuditReason = None
) -> None:
    """Treat later samples with this id as ordinary ones. Its signals stay on record."""
    with connect_client(server) as client:
        client.request("DELETE", build_path("check-soils", sample_id), params={"reason": reason})
    terminal.print_blocks(f"{sample_id} is no longer a check soil.")


@app.command("list")
def list_charts(server: ServerOptions, as_json: AsJson = False) -> None:
    """List the check soils, with their charts' limits."""
    with connect_client(server) as client:
        soils, charts = (
            client.list_all("/v1/check-soils"),
            client.list_all(build_path("control", "charts")),
        )
    for soil in soils:
        soil["charts"] = [chart for chart in charts if chart["check_soil"] == soil["id"]]
    rows = [_format_chart_row(soil, chart) for soil in soils for chart in soil["charts"] or [{}]]
    empty_message = "There are none yet. Name one with `soilcal check-soils add`."
    terminal.print_list(soils, as_json, rows, empty_message)


@app.command("signals")
def list_signals(
    server: ServerOptions,
    include_cleared: Annotated[
        bool, typer.Option("--all", help="Include signals of earlier scans.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List the control rules that each instrument's latest scans violated."""
    with connect_client(server) as client:
        items = client.list_all(build_path("control", "signals"), standing=not include_cleared)
    rows = [
        {
            "When": terminal.format_local_time(signal["time"]),
            "Batch": signal["batch"],
            "Signal": signal["message"],
        }
        for signal in items
    ]
    terminal.print_list(items, as_json, rows, "No signal.")


@app.command("restart")
def restart_chart(
    server: ServerOptions,
    sample_id: SampleId,
    instrument: Annotated[
        str | None, typer.Option(help="Default: scans with no instrument.")
    ] = None,
    reason: AuditReason = None,
) -> None:
    """Recompute the control limits from the next scans, after an instrument is serviced."""
    body = {"check_soil": sample_id, "instrument": instrument, "reason": reason}
    with connect_client(server) as client:
        client.request("POST", build_path("control", "restarts"), json=body)
    terminal.print_blocks(f"The next scans of {sample_id} set new limits.")


def _format_chart_row(soil: dict[str, Any], chart: dict[str, Any]) -> dict[str, object]:
    limits = chart.get("limits") or {}
    return {
        "Check soil": soil["id"],
        "Clients": ", ".join(soil["clients"]),
        **{
            name.title(): chart.get(name) for name in ("instrument", "quantity", "model", "version")
        },
        **{
            name.title(): format_number(limits.get(name))
            for name in ("centre", "warning", "action")
        },
    }
