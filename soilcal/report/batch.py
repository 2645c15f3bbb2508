"""A batch's results as one printable page."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from markupsafe import Markup

from soilcal.core.units import format_header
from soilcal.formats.writers.result_table import Analyte, ResultTable
from soilcal.report.templating import STYLE, render_template

# The most property columns that fit the printed page width.
PROPERTIES_PER_TABLE = 5


class ControlSummary(NamedTuple):
    """The quality-control state at the end of a batch, and the dated addenda since."""

    sample_ids: Collection[str]
    day_scans: Sequence[Any]
    standing_signals: Sequence[Any]
    addenda: Sequence[Any]


def render_batch_report(
    title: str,
    header_fields: Mapping[str, object],
    tables: Iterable[ResultTable],
    analytes: Sequence[Analyte],
    coverage: float,
    control: ControlSummary,
) -> str:
    """Render the HTML report. Entries of `header_fields` whose value is None are omitted."""
    samples = []
    for table in tables:
        columns = [table.predictions[analyte.name].to_dicts() for analyte in analytes]
        for sample, *predictions in zip(table.samples.to_dicts(), *columns, strict=True):
            samples.append(sample | {"predictions": predictions})
    starts = range(0, len(analytes), PROPERTIES_PER_TABLE)
    return render_template(
        "batch.html",
        title=title,
        header_fields=header_fields,
        samples=samples,
        several_instruments=len({sample["instrument"] for sample in samples}) > 1,
        analytes=analytes,
        column_slices=[slice(start, start + PROPERTIES_PER_TABLE) for start in starts],
        coverage=coverage,
        control=control,
        format_header=format_header,
        style=Markup(STYLE),
    )
