"""Terminal output primitives. Text is never parsed as markup, and control codes are escaped."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

Block = str | Text | Table

# Control characters, bidirectional overrides, and surrogates from undecodable bytes.
UNSAFE_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
NUMERIC_CELL = re.compile(r"[-+\d.e% ]*(to [-+\d.e]+)?")
PIPED_WIDTH = 10_000
STATE_STYLES = {
    **dict.fromkeys(("ok", "succeeded", "excellent", "good"), "green"),
    **dict.fromkeys(("caution", "running", "moderate"), "yellow"),
    **dict.fromkeys(("rejected", "invalid", "failed", "poor", "no_better_than_mean"), "red"),
}


def create_console(*, stderr: bool = False) -> Console:
    is_piped = not (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, width=PIPED_WIDTH if is_piped else None)


def escape_text(value: object, style: str = "") -> Text:
    """Convert `value` to styled text with unsafe characters escaped. None becomes empty."""
    if isinstance(value, Text):
        return value
    plain_text = "" if value is None else str(value)
    return Text(UNSAFE_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], plain_text), style)


def format_status(name: str) -> Text:
    return escape_text(name.replace("_", " "), STATE_STYLES.get(name, ""))


def format_number(value: float | None, decimals: int | None = None) -> str:
    """Format `value` with `decimals`; by default, 3 significant or all integer digits."""
    if value is None:
        return "-"
    if decimals is None and abs(value) < 99.95:
        return f"{value:#.3g}"
    return f"{value:.{decimals or 0}f}"


def format_local_time(timestamp: str) -> str:
    return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M}"


def build_table(rows: Sequence[Mapping[str, object]]) -> Table:
    """Build a table with one column per key. Empty columns are dropped, and long cells wrap."""
    cells = [{header: escape_text(value) for header, value in row.items()} for row in rows]
    headers = [header for header in rows[0] if any(row[header] for row in cells)]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for header in headers:
        is_numeric = all(NUMERIC_CELL.fullmatch(row[header].plain) for row in cells)
        table.add_column(
            escape_text(header), justify="right" if is_numeric else "left", overflow="fold"
        )
    for row in cells:
        table.add_row(*(row[header] for header in headers))
    return table


def build_key_value_table(pairs: Mapping[str, object]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold")
    table.add_column(overflow="fold")
    for label, value in pairs.items():
        if value:
            table.add_row(label, escape_text(value))
    return table


def print_blocks(*blocks: Block) -> None:
    console = create_console()
    for block in blocks:
        console.print(block if isinstance(block, Table) else escape_text(block))


def print_note(message: str, style: str = "dim") -> None:
    """Print `message` to stderr, so that stdout holds only the result."""
    create_console(stderr=True).print(escape_text(message, style))


def print_warnings(warnings: Iterable[Mapping[str, str]]) -> None:
    for warning in warnings:
        print_note(f"Warning: {warning['message']}", "yellow")


def print_response(
    document: Any, as_json: bool, formatter: Callable[[Any], Iterable[Block]]
) -> None:
    """Print `document` as JSON if `as_json`, otherwise as the blocks that `formatter` yields."""
    if as_json:
        print(json.dumps(document, indent=2))
    else:
        print_blocks(*formatter(document))


def print_list(
    items: list[Any], as_json: bool, rows: Sequence[Mapping[str, object]], empty_message: str
) -> None:
    """Print `items` as JSON if `as_json`, otherwise `rows` as a table, or `empty_message`."""
    print_response(items, as_json, lambda _: [build_table(rows) if rows else empty_message])
