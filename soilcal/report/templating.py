"""The Jinja environment of the reports, with autoescaping enabled."""

from base64 import b64encode
from hashlib import sha256
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

TEMPLATE_DIRECTORY = Path(__file__).parent / "templates"
STYLE = (TEMPLATE_DIRECTORY / "report.css").read_text(encoding="utf-8")
# The Content-Security-Policy hash source of the one inline style sheet.
STYLE_SOURCE = f"'sha256-{b64encode(sha256(STYLE.encode()).digest()).decode()}'"
PAGE_HEADERS = {
    "Content-Security-Policy": f"default-src 'none'; img-src data:; style-src {STYLE_SOURCE}"
}


def format_number(value: float | str | None) -> str:
    """Format `value` with three significant digits, or all digits of its integer part."""
    if value is None:
        return "–"
    if isinstance(value, str):
        return value
    is_integer = isinstance(value, int) or 99.5 <= abs(value) < 1e9
    return (f"{value:,.0f}" if is_integer else f"{value:#.3g}" if value else "0").replace("-", "−")


def humanize_name(name: str) -> str:
    return name[:1].upper() + name[1:].replace("_", " ")


_environment = Environment(
    loader=FileSystemLoader(TEMPLATE_DIRECTORY),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters |= {"number": format_number, "words": humanize_name}


def render_template(template: str, **values: Any) -> Markup:
    return Markup(_environment.get_template(template).render(values))
