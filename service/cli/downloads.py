"""Downloads to a file whose suffix selects the format."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from service.cli import options
from service.cli.formatters import terminal
from service.client import Client

Output = Annotated[Path, typer.Option("--output", "-o", help="The output file.", dir_okay=False)]


def resolve_output_format(output: Path, force: bool, formats_by_suffix: Mapping[str, str]) -> str:
    """Validate the output path, and return the format that its suffix selects."""
    options.check_output_path(output, force)
    if (suffix := output.suffix.lower()) not in formats_by_suffix:
        raise typer.BadParameter(
            f"it must end in {' or '.join(formats_by_suffix)}", param_hint="--output"
        )
    return formats_by_suffix[suffix]


def download_file(client: Client, path: str, output: Path, **query: Any) -> None:
    """Write the response of GET `path` to `output`. Query values of None are omitted."""
    params = {name: value for name, value in query.items() if value is not None}
    output.write_bytes(client.request("GET", path, params=params).content)
    terminal.print_blocks(f"Saved {output}")
