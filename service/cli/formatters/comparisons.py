"""Terminal output of a comparison's leaderboard."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from service.cli.formatters import terminal
from service.cli.formatters.terminal import format_number


def format_leaderboard(comparison: dict[str, Any], labels: list[str]) -> Iterator[terminal.Block]:
    rows = sorted(comparison["rows"], key=lambda row: row["row"])
    for (target, scheme), group in groupby(rows, lambda row: (row["target"], row["scheme"])):
        candidates = [row | {"label": labels[row["row"] % len(labels)]} for row in group]
        schemes = (row["validation"]["scheme"] for row in candidates if row["validation"])
        label = next(schemes, scheme["method"])
        yield terminal.escape_text(f"{target}, validation: {label}", "bold")
        if ranked := sorted(
            (row for row in candidates if row["rank"]), key=lambda row: row["rank"]
        ):
            yield terminal.build_table([_format_leaderboard_row(row) for row in ranked])
        for row in candidates:
            if row["error"]:
                yield terminal.escape_text(
                    f"{row['label']} failed: {row['error']['detail']}", "red"
                )
    yield "* The best, or too close to it to tell apart."
    yield f"Keep a row with: soilcal models register {comparison['id']} ROW MODEL"


def _format_leaderboard_row(row: dict[str, Any]) -> dict[str, object]:
    scores = row["validation"]
    return {
        "Rank": f"{row['rank']}{'*' if row['tied_with_best'] else ''}",
        "Row": row["row"],
        "Recipe": row["label"],
        "RMSE": format_number(scores["rmse"]),
        "95% interval": " to ".join(map(format_number, row["rmse_interval"] or ())),
        "R²": format_number(scores["r2"], 2),
        "Bands": row["bands"],
    }
