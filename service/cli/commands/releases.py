"""The `soilcal models` commands that control which version serves predictions."""

from collections.abc import Iterator
from typing import Annotated, Any

import typer

from service.cli.connection import ServerOptions, connect_client
from service.cli.errors import CommandError, ExitCode
from service.cli.formatters import terminal
from service.cli.option_groups import CommandGroup
from service.cli.options import AsJson, AuditReason, Model, drop_empty
from service.client import ServiceError, build_path

app = CommandGroup()

VersionNumber = Annotated[int, typer.Argument(help="The version's number.")]
Alias = Annotated[str, typer.Option(help="champion serves by default.")]
Instrument = Annotated[
    str | None, typer.Option(help="For this instrument's scans only, in place of an alias.")
]
INSTRUMENT_OPTION_HINT = (
    "Give --instrument NAME, or --all-instruments to make it the champion anyway."
)
OFFLINE_MESSAGES = {
    True: "Offline use of {model} is enabled: predict keys may download its released versions as "
    "ONNX. A file has no sample ids, but can contain the calibration's spectra and laboratory "
    "values.",
    False: "Offline use of {model} is disabled: predict keys cannot download it.",
}
REQUIREMENT_LABELS = {
    "require_test": "A passed test",
    "require_second_person": "A second client's approval",
    "require_reason": "A reason",
}


def _resolve_release_target(model: str, alias: str, instrument: str | None) -> tuple[str, str]:
    """Return the route of the alias or instrument assignment, and its label for messages."""
    if instrument:
        return build_path("models", model, "instruments", instrument), f"{model} for {instrument}"
    return build_path("models", model, "aliases", alias), f"The {alias} of {model}"


def _format_promotion_effects(promotion: dict[str, Any]) -> Iterator[terminal.Block]:
    for change in promotion["changes"]:
        yield terminal.escape_text(change["message"], "yellow" if change["disruptive"] else "")
    if conflict := promotion.get("instrument_conflict"):
        yield terminal.escape_text(f"{conflict} {INSTRUMENT_OPTION_HINT}", "red")
    for violation in promotion.get("obstacles", ()):
        yield terminal.escape_text(violation["message"], "red")


@app.command("promote")
def promote_version(
    server: ServerOptions,
    model: Model,
    version: Annotated[int, typer.Argument(help="An earlier version rolls back.")],
    reason: AuditReason = None,
    alias: Alias = "champion",
    instrument: Instrument = None,
    all_instruments: Annotated[
        bool, typer.Option("--all-instruments", help="Even if it was made for another instrument.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show what would change.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Make a version serve predictions, and show what that changes."""
    if instrument and all_instruments:
        raise typer.BadParameter("give --instrument or --all-instruments, not both")
    path, label = _resolve_release_target(model, alias, instrument)
    with connect_client(server) as client:
        query = {"instrument": instrument} if instrument else {"alias": alias}
        promotion = client.get(
            build_path("models", model, "versions", version, "promotion"), **query
        )
        if not dry_run:
            conflict = promotion["instrument_conflict"]
            if conflict and not all_instruments and not promotion["obstacles"]:
                question = f"Which instrument is version {version} for?"
                detail = f"{question} {conflict} {INSTRUMENT_OPTION_HINT}"
                raise CommandError(ExitCode.INVALID_INPUT, "instrument_required", detail)
            body = {"version": version, "reason": reason}
            body |= {"all_instruments": True} if all_instruments else {}
            promotion = client.request("PUT", path, json=body).json()
    new_tense, old_tense = ("would be", "is") if dry_run else ("is now", "was")
    previous_note = (
        f" It {old_tense} version {promotion['previous']}." if promotion["previous"] else ""
    )
    message = f"{label} {new_tense} version {version}.{previous_note}"
    terminal.print_response(
        promotion, as_json, lambda _: [message, *_format_promotion_effects(promotion)]
    )


@app.command("withdraw")
def withdraw_version(
    server: ServerOptions,
    model: Model,
    alias: Annotated[str | None, typer.Option(help="The alias to remove.")] = None,
    instrument: Annotated[str | None, typer.Option(help="Send its scans to the champion.")] = None,
    reason: AuditReason = None,
) -> None:
    """Remove an alias, or an instrument's own version."""
    if bool(alias) == bool(instrument):
        raise typer.BadParameter("give either --alias or --instrument")
    path, label = _resolve_release_target(model, alias or "", instrument)
    with connect_client(server) as client:
        client.request("DELETE", path, params=drop_empty(reason=reason))
    terminal.print_blocks(f"{label} is withdrawn.")


@app.command("approve")
def approve_version(
    server: ServerOptions,
    model: Model,
    version: VersionNumber,
    reason: AuditReason = None,
    as_json: AsJson = False,
) -> None:
    """Approve a version that another client made, without promoting it yet."""
    with connect_client(server) as client:
        path = build_path("models", model, "versions", version, "approvals")
        approved = client.post(path, drop_empty(reason=reason))
    message = f"Version {version} of {model} is approved by {', '.join(approved['approved_by'])}."
    terminal.print_response(approved, as_json, lambda _: [message])


@app.command("offline")
def configure_offline(
    server: ServerOptions,
    model: Model,
    enabled: Annotated[
        bool | None, typer.Option("--enable/--disable", help="Default: show the setting.")
    ] = None,
    reason: AuditReason = None,
    as_json: AsJson = False,
) -> None:
    """Show or change whether predict keys may download released versions as ONNX."""
    with connect_client(server) as client:
        if enabled is None:
            setting = {"enabled": client.get(build_path("models", model))["offline"]}
        else:
            body = {"enabled": enabled} | drop_empty(reason=reason)
            setting = client.request(
                "PUT", build_path("models", model, "offline"), json=body
            ).json()
    message = OFFLINE_MESSAGES[setting["enabled"]].format(model=model)
    terminal.print_response(setting, as_json, lambda _: [message])


@app.command("policy")
def configure_policy(
    server: ServerOptions,
    model: Model,
    require_test: Annotated[bool | None, typer.Option(help="A passed test.")] = None,
    require_second_person: Annotated[
        bool | None, typer.Option(help="Approval by a client other than the creator.")
    ] = None,
    require_reason: Annotated[
        bool | None, typer.Option(help="A reason for each promotion.")
    ] = None,
    reason: AuditReason = None,
    as_json: AsJson = False,
) -> None:
    """Show or change what a promotion requires. The model may be new."""
    requested = zip(
        REQUIREMENT_LABELS, (require_test, require_second_person, require_reason), strict=True
    )
    changes = {name: value for name, value in requested if value is not None}
    path = build_path("models", model, "policy")
    with connect_client(server) as client:
        try:
            requirements = client.get(path)
        except ServiceError as error:
            if error.code != "model_not_found" or not changes:
                raise
            requirements = {}
        if changes:
            body = requirements | changes | drop_empty(reason=reason)
            requirements = client.request("PUT", path, json=body).json()
    summary = {
        label: "required" if requirements[name] else "not required"
        for name, label in REQUIREMENT_LABELS.items()
    }
    terminal.print_response(
        requirements, as_json, lambda _: [terminal.build_key_value_table(summary)]
    )
