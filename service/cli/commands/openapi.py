"""`soilcal openapi`: print the OpenAPI document."""

import json

import typer


def print_openapi_document() -> None:
    """Print the API's OpenAPI document, to generate a client from. It needs no server."""
    from service.api.app import create_documented_app

    typer.echo(json.dumps(create_documented_app().openapi(), indent=2))
