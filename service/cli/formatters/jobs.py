"""Terminal output of jobs."""

import json
from collections.abc import Iterator
from typing import Any

from service.cli.formatters import terminal


def format_jobs(jobs: list[dict[str, Any]], total: int) -> Iterator[terminal.Block]:
    yield (
        terminal.build_table([_summarize_job(job) for job in jobs])
        if jobs
        else "There are no such jobs."
    )
    if total > len(jobs):
        yield f"The newest {len(jobs)} of {total}; --limit shows more."


def format_job(job: dict[str, Any]) -> Iterator[terminal.Block]:
    yield terminal.build_key_value_table(
        _summarize_job(job)
        | {
            "Ended": job["finished_at"] and terminal.format_local_time(job["finished_at"]),
            "Client": job["client"],
            "Result": job["result"] and json.dumps(job["result"]),
            "Error": job["error"] and "{detail} [{code}]".format_map(job["error"]),
        }
    )


def _summarize_job(job: dict[str, Any]) -> dict[str, object]:
    return {
        "Job": job["id"],
        "Kind": job["kind"],
        "Model": job["spec"].get("model"),
        "Status": terminal.format_status(job["status"]),
        "Done": None if job["status"] == "succeeded" else f"{job['progress']:.0%}",
        "Submitted": terminal.format_local_time(job["created_at"]),
    }
