"""`soilcal audit`: list audit log entries."""

from datetime import datetime
from typing import Annotated, Any

import typer

from service.cli.connection import ServerOptions, connect_client
from service.cli.formatters import terminal
from service.cli.options import AsJson, drop_empty


def list_audit_entries(
    server: ServerOptions,
    model: Annotated[str | None, typer.Option(help="A model's name, even if deleted.")] = None,
    action: Annotated[str | None, typer.Option(help="Such as alias_moved, or '*_deleted'.")] = None,
    subject: Annotated[str | None, typer.Option(help="Such as a sample's id.")] = None,
    by: Annotated[str | None, typer.Option(help="The client that made the change.")] = None,
    since: Annotated[datetime | None, typer.Option(help="From this local time on.")] = None,
    until: Annotated[datetime | None, typer.Option(help="Before this local time.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show who decided or corrected what, when and why; newest first."""
    times = {"since": since, "until": until}
    filters = {"model": model, "action": action, "subject": subject, "client": by}
    filters |= {name: time.astimezone().isoformat() for name, time in times.items() if time}
    query = drop_empty(**filters)
    with connect_client(server) as client:
        entries = client.list_all("/v1/audit", **query)
    rows = [_format_entry_row(entry) for entry in entries]
    terminal.print_list(entries, as_json, rows, "No entries.")


def _format_entry_row(entry: dict[str, Any]) -> dict[str, object]:
    before, after = entry["before"] or {}, entry["after"] or {}
    changes = (
        f"{name}: {' → '.join(str(state[name]) for state in (before, after) if name in state)}"
        for name in before | after
        if before.get(name) != after.get(name)
    )
    return {
        "When": terminal.format_local_time(entry["created_at"]),
        "By": entry["client"],
        "Action": entry["action"],
        "Model": entry["model"],
        "Version": entry["version"],
        "Subject": entry["subject"] if entry["subject"] != entry["model"] else None,
        "Change": ", ".join(changes),
        "Reason": entry["reason"],
    }
