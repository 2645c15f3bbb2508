"""`soilcal keys`: manage API keys directly in the database."""

from typing import Annotated, Literal

import typer

from service.cli.formatters.terminal import print_blocks
from service.cli.option_groups import CommandGroup
from service.cli.options import AuditReason

app = CommandGroup(help="Manage API keys directly in the database.", no_args_is_help=True)


@app.command("create")
def create_key(
    client: Annotated[str, typer.Argument(help="The client's name, such as field-app.")],
    role: Literal["predict", "calibrate", "admin"] = "predict",
    label: Annotated[str | None, typer.Option(help="Distinguishes a client's keys.")] = None,
    reason: AuditReason = None,
) -> None:
    """Create a key and print it. It cannot be shown again."""
    from models_store.access import keys
    from service.cli.installation import open_store

    _, secret = keys.create_key(open_store(), client, role, label, reason=reason)
    typer.echo(secret)


@app.command("list")
def list_keys() -> None:
    """Show each key's id, role, state, last characters, client and label."""
    from models_store.access.keys import select_keys
    from service.cli.installation import open_store

    with open_store().read() as session:
        for key in reversed(session.scalars(select_keys()).all()):
            state = "revoked" if key.revoked_at else "active"
            description = f"…{key.ending or '':4}  {key.client}  {key.label or ''}".rstrip()
            print_blocks(f"{key.id}  {key.role:9}  {state:7}  {key.created_at:%F}  {description}")


@app.command("revoke")
def revoke_key(
    key_id: Annotated[str, typer.Argument(help="From `soilcal keys list`.")],
    reason: AuditReason = None,
) -> None:
    """Revoke a key. Running servers refuse it within two seconds."""
    from models_store.access import keys
    from service.cli.installation import open_store

    key = keys.revoke_key(open_store(), key_id, reason=reason)
    print_blocks(f"Revoked the {key.role} key of {key.client}.")
