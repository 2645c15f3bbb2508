"""Terminal output of tests, monitoring, replays and laboratory value imports."""

from collections.abc import Iterator
from typing import Any

from service.cli.formatters import terminal
from service.cli.formatters.terminal import Block, format_number
from soilcal.core.units import format_header

MAX_LISTED_IDS = 10


def format_agreements(targets: dict[str, Any]) -> Iterator[Block]:
    yield terminal.build_table(
        [
            {"Property": format_header(name, target["unit"]), **_format_metrics(target)}
            for name, target in targets.items()
        ]
    )
    yield from _format_target_messages(targets)


def format_test(test: dict[str, Any]) -> Iterator[Block]:
    yield "Test {id} of {model}, version {version}, on {dataset_name}".format_map(test)
    yield from format_agreements(test["targets"])
    if test["untested"]:
        yield f"Not tested, for lack of values: {', '.join(test['untested'])}."


def format_tests(tests: list[dict[str, Any]]) -> Iterator[Block]:
    rows = [
        {
            "Test": test["id"],
            "Version": test["version"],
            "Dataset": test["dataset_name"],
            "Result": terminal.format_status("voided" if test["voided"] else test["result"]),
            "By": test["client"],
            "Created": terminal.format_local_time(test["created_at"]),
            "Voided because": test["voided"] and test["voided"]["reason"],
        }
        for test in tests
    ]
    yield terminal.build_table(rows) if rows else "There are none yet. Run `soilcal lab test`."


def format_replay(replay: dict[str, Any]) -> Iterator[Block]:
    yield "Replay {id} of {samples} stored samples".format_map(replay)
    yield terminal.build_table(
        [
            {
                "Property": format_header(name, target["unit"]),
                "Version": number,
                "OK": target[side]["statuses"].get("ok", 0),
                "RMSE": format_number(target[side]["agreement"]["rmse"]),
                **_format_metrics(target[side]["agreement"]),
            }
            for name, target in replay["targets"].items()
            for side, number in (("challenger", replay["version"]), ("against", replay["against"]))
            if target[side]
        ]
    )
    yield from _format_target_messages(replay["targets"])
    if replay["lacking"]:
        yield f"The challenger does not predict: {', '.join(replay['lacking'])}."


def format_import_result(result: dict[str, Any]) -> Iterator[Block]:
    counts = "{added} new values, {replaced} corrected and {unchanged} unchanged"
    yield f"Matched {{samples}} samples: {counts}.".format_map(result)
    if unmatched := result["unmatched"]:
        id_list = _format_ids(unmatched, len(unmatched))
        yield f"No result has these ids ({len(unmatched)}): {id_list}"


def _format_metrics(agreement: dict[str, Any]) -> dict[str, object]:
    headers = {"bias": "Bias", "sep": "SEP", "slope": "Slope"}
    checks = agreement["checks"]
    return {"Samples": agreement["samples"]} | {
        header: format_number(checks[name]["value"]) for name, header in headers.items()
    }


def _format_target_messages(targets: dict[str, Any]) -> Iterator[Block]:
    for name, target in targets.items():
        yield f"{name}: {target['message']}"
        for cause, excluded in target["left_out"].items():
            id_list = _format_ids(excluded["ids"], excluded["count"])
            yield f"  Left out, {cause.replace('_', ' ')} ({excluded['count']}): {id_list}"


def _format_ids(ids: list[str], total: int) -> str:
    return ", ".join(ids[:MAX_LISTED_IDS]) + (", ..." if total > MAX_LISTED_IDS else "")
