"""`soilcal usage`: show quota and disk usage."""

from collections.abc import Iterator
from typing import Any

from rich.filesize import decimal

from service.cli.connection import ServerOptions, connect_client
from service.cli.formatters import terminal
from service.cli.options import AsJson


def show_usage(server: ServerOptions, as_json: AsJson = False) -> None:
    """Show each client's queued jobs and stored bytes, and the free disk space."""
    with connect_client(server) as client:
        terminal.print_response(client.get("/v1/usage"), as_json, _format_usage)


def _format_usage(usage: dict[str, Any]) -> Iterator[terminal.Block]:
    rows: list[dict[str, object]] = [
        {
            "Client": client["client"],
            "Jobs waiting": f"{client['jobs']} of {client['max_jobs']}",
            "Stored": decimal(client["stored_bytes"]),
            "Storage quota": decimal(client["max_stored_bytes"]),
        }
        for client in usage["clients"]
    ]
    yield terminal.build_table(rows) if rows else "There are no clients yet."
    if disk := usage["disk"]:
        free, total, reserve = (
            decimal(disk[f"{name}_bytes"]) for name in ("free", "total", "reserve")
        )
        yield f"The disk has {free} free of {total}. The last {reserve} are kept in reserve."
