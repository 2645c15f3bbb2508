"""The progress bar of a running job."""

from contextlib import suppress
from typing import Any

from service.cli.formatters import terminal
from service.client import Client, ServiceError, build_path
from soilcal.core.numerics.compile_notice import COMPILE_NOTICE


def wait_for_job(client: Client, job: dict[str, Any], label: str) -> Any:
    """Show a progress bar until the job ends, and return its result. Ctrl-C cancels the job."""
    from rich.progress import Progress, TimeElapsedColumn

    columns = (*Progress.get_default_columns()[:3], TimeElapsedColumn())
    console = terminal.create_console(stderr=True)
    try:
        terminal.print_note(f"Job {job['id']}; Ctrl-C cancels it.")
        with Progress(*columns, console=console, disable=not console.is_terminal) as progress:
            task_id = progress.add_task(label, total=1)
            has_printed_compiling = False
            for state in client.stream_job(job):
                if state["compiling"] and not has_printed_compiling:
                    progress.console.print(terminal.escape_text(COMPILE_NOTICE, "dim"))
                    has_printed_compiling = True
                progress.update(task_id, completed=state["progress"])
    except KeyboardInterrupt:
        with suppress(ServiceError):  # The job may have just finished.
            client.post(build_path("jobs", job["id"], "cancel"))
            terminal.print_note("Cancelled the job.")
        raise
    return client.wait_for_result(job)
