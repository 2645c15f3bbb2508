"""`soilcal reporting`: show or set a model's reporting rules."""

from collections.abc import Iterator
from typing import Annotated, Any

import typer

from service.cli.connection import ServerOptions, connect_client
from service.cli.formatters import terminal
from service.cli.options import AsJson, AuditReason, Model
from service.client import build_path


def configure_reporting(
    server: ServerOptions,
    model: Model,
    name: Annotated[
        str | None,
        typer.Argument(metavar="[PROPERTY]", help="The property to change. Default: show all."),
    ] = None,
    decimals: Annotated[int | None, typer.Option(help="Default: from the model's RMSE.")] = None,
    lowest: Annotated[float | None, typer.Option(help="Lower values are reported as <X.")] = None,
    highest: Annotated[float | None, typer.Option(help="Higher values are reported as >X.")] = None,
    clear: Annotated[
        bool, typer.Option("--clear", help="Reset the property's rule first.")
    ] = False,
    reason: AuditReason = None,
    as_json: AsJson = False,
) -> None:
    """Show or set how a model's values are rounded and limited."""
    requested = {"decimals": decimals, "lowest": lowest, "highest": highest}
    changes = {field: value for field, value in requested.items() if value is not None}
    if (changes or clear) and not name:
        raise typer.BadParameter("name the property whose rule is to change")
    path = build_path("models", model, "reporting")
    with connect_client(server) as client:
        response = client.request("GET", path)
        rules = response.json()
        if name and (changes or clear):
            name = next((target for target in rules if target.casefold() == name.casefold()), name)
            rules[name] = changes if clear else rules.get(name, {}) | changes
            headers, params = {"If-Match": response.headers["ETag"]}, {"reason": reason}
            rules = client.request("PUT", path, json=rules, params=params, headers=headers).json()
    terminal.print_response(rules, as_json, _format_rules)


def _format_rules(rules: dict[str, dict[str, Any]]) -> Iterator[terminal.Block]:
    if rules:
        yield terminal.build_table(
            [
                {"Property": name} | {field.title(): value for field, value in rule.items()}
                for name, rule in rules.items()
            ]
        )
    yield "Where no decimals are set, they follow the model's error."
