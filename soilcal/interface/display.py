"""Text and HTML representations of datasets and models, for terminals and notebooks."""

from collections.abc import Iterable
from html import escape

import polars as pl

TABLE_CONFIG = pl.Config(
    tbl_hide_dataframe_shape=True,
    tbl_hide_column_data_types=True,
    tbl_rows=50,
    tbl_cols=-1,
    fmt_str_lengths=200,
    float_precision=3,
    apply_on_context_enter=True,
)


class DisplayMixin:
    """A mixin that renders an object as a title, a table and a list of notes."""

    def _get_display_parts(self) -> tuple[str, pl.DataFrame, Iterable[str]]:
        raise NotImplementedError

    def __repr__(self) -> str:
        title, table, notes = self._get_display_parts()
        with TABLE_CONFIG:
            return "\n".join([title, *([str(table)] if len(table) else []), *notes])

    def _repr_html_(self) -> str:
        title, table, notes = self._get_display_parts()
        with TABLE_CONFIG:
            table_html = table._repr_html_() if len(table) else ""
        note_items = "".join(f"<li>{escape(note)}</li>" for note in notes)
        return f"<p><b>{escape(title)}</b></p>{table_html}<ul>{note_items}</ul>"


class Html(str):
    """A complete HTML page. Notebooks display it in an iframe, which isolates its styles."""

    def _repr_html_(self) -> str:
        return f'<iframe sandbox srcdoc="{escape(self)}" width="100%" height="800"></iframe>'

    def __repr__(self) -> str:
        return f"<an HTML page of {len(self):,} characters>"
