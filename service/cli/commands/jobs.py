"""`soilcal jobs`: list, show and cancel jobs."""

from typing import Annotated, Literal

import typer

from service.cli.connection import ServerOptions, connect_client
from service.cli.formatters import terminal
from service.cli.formatters.jobs import format_job, format_jobs
from service.cli.option_groups import CommandGroup
from service.cli.options import AsJson
from service.client import build_path

app = CommandGroup(help="See and cancel jobs.", no_args_is_help=True)

JobId = Annotated[str, typer.Argument(help="From `soilcal jobs list`.")]


@app.command("list")
def list_jobs(
    server: ServerOptions,
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"] | None = None,
    limit: Annotated[int, typer.Option(min=1, max=1000)] = 20,
    as_json: AsJson = False,
) -> None:
    """List the newest jobs."""
    with connect_client(server) as client:
        page = client.get("/v1/jobs", limit=limit, **({"status": status} if status else {}))
    terminal.print_response(page["items"], as_json, lambda jobs: format_jobs(jobs, page["total"]))


@app.command("show")
def show_job(server: ServerOptions, job: JobId, as_json: AsJson = False) -> None:
    """Show a job's state, and its result or error."""
    with connect_client(server) as client:
        terminal.print_response(client.get(build_path("jobs", job)), as_json, format_job)


@app.command("cancel")
def cancel_job(server: ServerOptions, job: JobId, as_json: AsJson = False) -> None:
    """Cancel a job."""
    with connect_client(server) as client:
        terminal.print_response(client.post(build_path("jobs", job, "cancel")), as_json, format_job)
