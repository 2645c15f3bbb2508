"""Terminal output of predictions and batch exports."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from service.cli.formatters import terminal

MAX_LISTED_SAMPLES = 20


def format_predictions(
    response: dict[str, Any], coverage: float, output: Path | None
) -> Iterator[terminal.Block]:
    results = response["results"]
    if not output:
        interval_header = f"{100 * coverage:g}% interval"
        yield terminal.build_table(
            [row for result in results for row in format_result_rows(result, interval_header)]
        )
    messages = defaultdict(list)
    for result in results:
        for reason in result["reasons"]:
            messages[reason["code"]].append(f"{result['id']}: {reason['message']}")
    for code, examples in messages.items():
        yield f"{code} ({len(examples)}), such as {examples[0]}"
    counts = Counter(result["status"] for result in results)
    count_summary = ", ".join(f"{count} {status}" for status, count in counts.most_common())
    versions = " and ".join(map(str, sorted({result["version"] for result in results})))
    yield f"{response['model']}, version {versions}: {count_summary}."
    if "batch" in response:
        yield f"Stored as batch {response['batch']}"
    if output:
        yield f"Saved {output}"


def format_result_rows(result: dict[str, Any], interval_header: str) -> Iterator[dict[str, object]]:
    """Yield one table row per predicted property of a sample."""
    for name, prediction in result["predictions"].items():
        # Results stored before reporting rules existed have only the unrounded number.
        value, *bounds = (
            prediction[reported_field] or prediction[raw_field]
            for reported_field, raw_field in (
                ("reported", "value"),
                ("reported_lower", "lower"),
                ("reported_upper", "upper"),
            )
        )
        yield {
            "Sample": result["id"],
            "Instrument": result["instrument"],
            "Property": name,
            "Value": "-" if value is None else value,
            interval_header: " to ".join(str(bound) for bound in bounds if bound is not None),
            "Unit": prediction["unit"],
            "Status": terminal.format_status(prediction["status"]),
            "Reasons": ", ".join(reason["code"] for reason in prediction["reasons"]),
        }


def format_export_summary(summary: dict[str, Any]) -> Iterator[terminal.Block]:
    yield f"Saved {summary['file']}"
    for addendum in summary["addenda"]:
        created_at = terminal.format_local_time(addendum["created_at"])
        yield f"Addendum of {created_at}: {addendum['message']}"
    if held_back := summary["held_back"]:
        yield f"Held back: {len(held_back):,}." + " All are listed with --json." * (
            len(held_back) > MAX_LISTED_SAMPLES
        )
        yield terminal.build_table(
            [
                {
                    "Sample": sample["id"],
                    "Status": terminal.format_status(sample["status"]),
                    "Properties": ", ".join(sample["properties"]),
                    "Why": sample["message"],
                }
                for sample in held_back[:MAX_LISTED_SAMPLES]
            ]
        )
