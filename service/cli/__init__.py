"""The command line. Commands import heavy modules only when they run, to keep start-up fast."""

import sys
from functools import partial

from service.cli.commands import (
    adapt,
    audit,
    batches,
    calibrate,
    check_soils,
    compare,
    datasets,
    demo,
    fields,
    jobs,
    keys,
    lab,
    maintenance,
    maps,
    methods,
    migrate,
    models,
    openapi,
    predict,
    reporting,
    serve,
    usage,
    worker,
)
from service.cli.errors import CommandError, ExitCode
from service.cli.formatters import terminal
from service.cli.option_groups import CommandGroup
from soilcal.core.errors import InputError

CLIENT_PANEL = "Calibrating and predicting"
OPERATOR_PANEL = "Running the service"

app = CommandGroup(
    help="Calibrate soil spectra, and serve the predictions.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
add_client_command = partial(app.command, rich_help_panel=CLIENT_PANEL)
add_operator_command = partial(app.command, rich_help_panel=OPERATOR_PANEL)
add_client_command("demo")(demo.start_demo)
add_client_command("calibrate")(calibrate.calibrate_model)
add_client_command("predict")(predict.predict_spectra)
add_client_command("compare")(compare.compare_recipes)
add_client_command("adapt")(adapt.adapt_version)
add_client_command("pairs")(adapt.save_rescan_list)
add_client_command("methods")(methods.list_methods)
add_client_command("reporting")(reporting.configure_reporting)
add_client_command("audit")(audit.list_audit_entries)
app.add_typer(batches.app, name="batches", rich_help_panel=CLIENT_PANEL)
app.add_typer(models.app, name="models", rich_help_panel=CLIENT_PANEL)
app.add_typer(lab.app, name="lab", rich_help_panel=CLIENT_PANEL)
app.add_typer(check_soils.app, name="check-soils", rich_help_panel=CLIENT_PANEL)
app.add_typer(datasets.app, name="datasets", rich_help_panel=CLIENT_PANEL)
app.add_typer(fields.app, name="fields", rich_help_panel=CLIENT_PANEL)
app.add_typer(maps.app, name="maps", rich_help_panel=CLIENT_PANEL)
app.add_typer(jobs.app, name="jobs", rich_help_panel=CLIENT_PANEL)
add_operator_command("serve")(serve.run_server)
add_operator_command("worker")(worker.start_worker)
add_operator_command("migrate")(migrate.migrate_database)
add_operator_command("backup")(maintenance.create_backup_file)
add_operator_command("restore")(maintenance.restore_backup_file)
add_operator_command("clean")(maintenance.clean_storage)
add_operator_command("usage")(usage.show_usage)
add_operator_command("openapi")(openapi.print_openapi_document)
app.add_typer(keys.app, name="keys", rich_help_panel=OPERATOR_PANEL)


def main() -> None:
    """Run the command line, and convert expected errors to a message and an exit code."""
    try:
        app(prog_name="soilcal")
    except InputError as error:
        _exit_with_error(CommandError(ExitCode.INVALID_INPUT, error.code, error.detail))
    except OSError as error:
        _exit_with_error(CommandError(ExitCode.INVALID_INPUT, "file_error", str(error)))
    except CommandError as error:
        _exit_with_error(error)


def _exit_with_error(error: CommandError) -> None:
    terminal.print_note(f"soilcal: {error}", "red")
    sys.exit(error.exit_code)
