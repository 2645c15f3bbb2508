"""`soilcal methods`: list presets and methods."""

from collections.abc import Iterator
from typing import Any

from service.cli.connection import ServerOptions, connect_client
from service.cli.formatters import terminal
from service.cli.options import AsJson


def list_methods(server: ServerOptions, as_json: AsJson = False) -> None:
    """List the presets and methods that a recipe can name."""
    with connect_client(server) as client:
        terminal.print_response(client.get("/v1/methods"), as_json, _format_catalogue)


def _format_catalogue(catalogue: dict[str, Any]) -> Iterator[terminal.Block]:
    presets = catalogue.pop("presets").items()
    yield terminal.build_table(
        [{"preset": name, "For": preset["description"]} for name, preset in presets]
    )
    for stage, entries in catalogue.items():
        yield terminal.build_table(
            [
                {
                    stage: entry["method"],
                    "Does": " ".join(entry["description"].partition("\n\n")[0].split()),
                    "Parameters": ", ".join(
                        name for name in entry["parameters"]["properties"] if name != "method"
                    ),
                }
                for entry in entries
            ]
        )
