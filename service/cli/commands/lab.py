"""`soilcal lab`: tests, later laboratory values, monitoring, replays and sample selection."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import typer

from service.cli import options
from service.cli.connection import ServerOptions, connect_client
from service.cli.downloads import Output, download_file
from service.cli.errors import CommandError, ExitCode
from service.cli.formatters import lab, terminal
from service.cli.option_groups import CommandGroup
from service.cli.options import AsJson, AuditReason, Force, Model, Version, drop_empty, make_option
from service.cli.progress import wait_for_job
from service.cli.reading_options import DatasetSource, IdColumn, Sheet, Units
from service.cli.recipe_parser import parse_assignments
from service.client import build_path

app = CommandGroup(help="Test and monitor versions on laboratory values.", no_args_is_help=True)

FILTERS = "Result filters"
ClientName = Annotated[str | None, make_option(FILTERS, "Only this client's results.", "--client")]


@dataclass
class ResultFilterOptions:
    """Filters on stored results. Named as the API's parameters."""

    since: Annotated[str | None, make_option(FILTERS, "Submitted at or after this time.")] = None
    until: Annotated[str | None, make_option(FILTERS, "Submitted before this time.")] = None
    instrument: Annotated[str | None, make_option(FILTERS, "Scanned on this instrument.")] = None
    batch: Annotated[list[str] | None, make_option(FILTERS, "A batch id. Repeatable.")] = None
    client: ClientName = None


@app.command("test")
def run_test(
    server: ServerOptions,
    source: DatasetSource,
    model: Model,
    version: Version = "champion",
    reason: AuditReason = None,
    as_json: AsJson = False,
) -> None:
    """Test a version on independent, analysed samples. The exit code is 0 only if it passes."""
    with connect_client(server, runs_jobs=True) as client:
        number = client.get(build_path("models", model, "versions", version))["version"]
        body = {"dataset": source.resolve_dataset_id(client), "reason": reason}
        job = client.post(build_path("models", model, "versions", number, "tests"), body)
        result = client.get(build_path("tests", wait_for_job(client, job, "Testing")["test"]))
    terminal.print_response(result, as_json, lab.format_test)
    if result["result"] == "failed":
        detail = f"Version {number} of {model} did not pass."
        raise CommandError(ExitCode.JOB_FAILED, "test_failed", detail)
    if result["result"] == "inconclusive":
        detail = f"The test of version {number} of {model} is inconclusive."
        raise CommandError(ExitCode.JOB_FAILED, "test_inconclusive", detail)


@app.command("void")
def void_test(
    server: ServerOptions,
    test_id: Annotated[str, typer.Argument(help="As `soilcal lab tests` lists it.")],
    reason: Annotated[str, typer.Option(help="Stored with the test and in the audit log.")],
    as_json: AsJson = False,
) -> None:
    """Exclude a test, such as one of the wrong file, from verdicts and policies."""
    with connect_client(server) as client:
        voided_test = client.post(build_path("tests", test_id, "void"), {"reason": reason})
    message = "Test {id} of {model}, version {version}, is voided.".format_map(voided_test)
    terminal.print_response(voided_test, as_json, lambda _: [message])


@app.command("tests")
def list_tests(server: ServerOptions, model: Model, as_json: AsJson = False) -> None:
    """List a model's tests, newest first."""
    with connect_client(server) as client:
        items = client.list_all("/v1/tests", model=client.get(build_path("models", model))["name"])
    terminal.print_response(items, as_json, lab.format_tests)


@app.command("values")
def import_lab_values(
    server: ServerOptions,
    file: Annotated[Path, typer.Argument(help="Ids and values.", exists=True, dir_okay=False)],
    model: Annotated[str | None, make_option(FILTERS, "Only this model's results.")] = None,
    batch: Annotated[
        str | None, make_option(FILTERS, "Required if an id is in several batches.")
    ] = None,
    client_name: ClientName = None,
    run: Annotated[str | None, make_option(FILTERS, "Match this run's sites or readings.")] = None,
    units: Units = None,
    id_column: IdColumn = None,
    sheet: Sheet = None,
    replace: Annotated[bool, typer.Option("--replace", help="Correct earlier values.")] = False,
    reason: AuditReason = None,
    as_json: AsJson = False,
) -> None:
    """Add the laboratory's values to samples that were predicted earlier."""
    fields = drop_empty(model=model, batch=batch, client=client_name, run=run, id_column=id_column)
    fields |= drop_empty(units=parse_assignments(units), sheet=sheet)
    fields |= drop_empty(replace=replace, reason=reason)
    with connect_client(server) as client:
        result = client.upload("/v1/lab-values", [("file", file)], **fields)
    terminal.print_warnings(result["warnings"])
    terminal.print_response(result, as_json, lab.format_import_result)


@app.command("monitor")
def monitor_version(
    server: ServerOptions,
    result_filter: ResultFilterOptions,
    model: Model,
    version: Version = "champion",
    as_json: AsJson = False,
) -> None:
    """Compare a version's stored predictions with later laboratory values."""
    filters = drop_empty(**asdict(result_filter))
    with connect_client(server) as client:
        monitoring = client.get(
            build_path("models", model, "versions", version, "monitoring"), **filters
        )
    terminal.print_response(
        monitoring, as_json, lambda _: lab.format_agreements(monitoring["targets"])
    )


@app.command("replay")
def replay_results(
    server: ServerOptions,
    result_filter: ResultFilterOptions,
    model: Model,
    version: Annotated[str, typer.Argument(help="The challenger: a number or an alias.")],
    against: Annotated[str, typer.Option(help="A number or an alias.")] = "champion",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A CSV file of both versions' results.")
    ] = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Predict the stored spectra with two versions, and compare them sample by sample."""
    filters = drop_empty(**asdict(result_filter))
    if output:
        options.check_output_path(output, force)
    with connect_client(server, runs_jobs=True) as client:
        path = build_path("models", model, "versions", version, "replays")
        job = client.post(path, filters | {"against": against})
        replay_path = build_path("replays", wait_for_job(client, job, "Replaying")["replay"])
        if output:
            output.write_bytes(client.request("GET", f"{replay_path}/results").content)
        terminal.print_response(client.get(replay_path), as_json, lab.format_replay)


@app.command("next")
def select_next_samples(
    server: ServerOptions,
    result_filter: ResultFilterOptions,
    count: Annotated[int, typer.Argument(help="The number of samples.")],
    model: Annotated[str | None, typer.Option(help="Select among its stored samples.")] = None,
    dataset: Annotated[str | None, typer.Option(help="Select among its samples instead.")] = None,
    target: Annotated[str | None, typer.Option(help="The property to be analysed.")] = None,
    version: Version = "champion",
    output: Output = Path("to-analyse.csv"),
    force: Force = False,
) -> None:
    """Save the list of samples to send to the wet laboratory next."""
    filters = drop_empty(**asdict(result_filter))
    if bool(model) == bool(dataset) or (dataset and filters):
        raise typer.BadParameter("give either --model, or --dataset without result filters")
    options.check_output_path(output, force)
    source = ("datasets", dataset) if dataset else ("models", model, "versions", version)
    query = filters | drop_empty(target=target) | {"count": count, "format": "csv"}
    with connect_client(server) as client:
        download_file(client, build_path(*source, "picks"), output, **query)
