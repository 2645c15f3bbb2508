"""Results as a MODUS v1 document (github.com/AgGateway/Modus)."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import partial
from tempfile import TemporaryFile
from xml.sax.saxutils import escape

import polars as pl

from soilcal.formats.tables.headers import match_headers
from soilcal.formats.writers.export_filter import ExportFilter
from soilcal.formats.writers.modus_codes import get_modus_element, get_modus_test_id, get_modus_unit
from soilcal.formats.writers.result_table import Analyte, ResultTable

INVALID_XML_CHARACTERS = "[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
DOCUMENT_START = (
    '<?xml version="1.0" encoding="UTF-8"?>\n<ModusResult Version="1.0" '
    'xsi:noNamespaceSchemaLocation="modus_result.xsd" '
    'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">\n<Event>\n'
)
COLLECTION_DATE_HEADER = re.compile(
    r"(date (of )?)?(collected|collection|sampled|sampling)( date| on)?"
)
Layer = tuple[int, int] | tuple[None, None]


@dataclass(frozen=True)
class ModusEvent:
    """Event metadata. `collected` defaults to the samples' date, if they all have the same."""

    code: str
    lab_name: str
    processed: datetime
    collected: date | None = None


def write_modus(
    tables: Iterable[ResultTable], export_filter: ExportFilter, event: ModusEvent
) -> Iterator[bytes]:
    """Write each sample with its values that pass `export_filter`, if it has any."""
    layers: dict[Layer, int] = {}
    days: set[date | None] = set()
    layered_parts = []
    is_layered = pl.col("sample_id").is_in(list(export_filter.shared_ids.layered))
    # Depths precede samples in the document, so samples are buffered in a temporary file.
    with TemporaryFile() as samples:
        for table in filter_for_modus(tables, export_filter):
            days |= _read_collection_dates(table)
            parts = _build_sample_parts(table, export_filter.analytes, layers)
            samples.write(_format_samples(parts.filter(~is_layered)))
            layered_parts.append(parts.filter(is_layered))
        export_filter.check_any_written("MODUS")
        samples.write(_format_samples(_merge_depths(pl.concat(layered_parts))))
        collected = event.collected or (days.pop() if len(days) == 1 else None)
        processed = event.processed.isoformat(timespec="seconds")
        yield (
            f"{DOCUMENT_START}<EventMetaData>"
            f"{_format_tags(EventCode=event.code, EventDate=collected)}"
            "<EventType><Soil/></EventType></EventMetaData>\n"
            f"<LabMetaData>{_format_tags(LabName=event.lab_name, ProcessedDate=processed)}"
            "</LabMetaData>\n"
            f"<EventSamples>\n<Soil>\n<DepthRefs>{''.join(map(_format_depth_ref, layers.items()))}"
            "</DepthRefs>\n"
        ).encode()
        samples.seek(0)
        yield from iter(partial(samples.read, 1 << 20), b"")
    yield b"</Soil>\n</EventSamples>\n</Event>\n</ModusResult>\n"


def filter_for_modus(
    tables: Iterable[ResultTable], export_filter: ExportFilter
) -> Iterator[ResultTable]:
    """Yield the tables, with null for each reported value that is held back."""
    for table in tables:
        reasons = export_filter.find_exclusion_reasons(table)
        export_filter.record_exclusions(table, reasons)
        passed = {
            name: table.predictions[name].with_columns(
                reported=pl.when(reason.is_null()).then("reported")
            )
            for name, reason in reasons.items()
        }
        yield replace(table, predictions=passed)


def _read_collection_dates(table: ResultTable) -> set[date | None]:
    """Read ISO dates only, because 04/01/2027 is ambiguous."""
    if not (names := match_headers(COLLECTION_DATE_HEADER, table.metadata)):
        return {None}
    days = table.metadata[names[0]].cast(pl.String).str.extract(r"^(\d{4}-\d\d-\d\d)")
    return set(days.unique().str.to_date("%Y-%m-%d", strict=False))


def _escape_xml(text: object) -> str:
    return escape(re.sub(INVALID_XML_CHARACTERS, "?", str(text)))


def _escape_xml_column(column: str) -> pl.Expr:
    entities = {character: escape(character) for character in "&<>"}
    return pl.col(column).str.replace_many(entities).str.replace_all(INVALID_XML_CHARACTERS, "?")


def _format_tags(**texts: object) -> str:
    return "".join(
        f"<{tag}>{_escape_xml(text)}</{tag}>" for tag, text in texts.items() if text is not None
    )


def _concatenate_text(*parts: str | pl.Expr) -> pl.Expr:
    """Concatenate literals and expressions. The result is null where any part is null."""
    return pl.concat_str(part if isinstance(part, pl.Expr) else pl.lit(part) for part in parts)


def _format_depth_ref(numbered_layer: tuple[Layer, int]) -> str:
    (top, bottom), number = numbered_layer
    tags = _format_tags(
        Name="not stated" if bottom is None else f"{top}-{bottom} cm",
        StartingDepth=top or 0,
        EndingDepth=bottom or 0,
        ColumnDepth=(bottom or 0) - (top or 0) or None,
        DepthUnit="cm",
    )
    return f'<DepthRef DepthID="{number}">{tags}</DepthRef>'


def _format_nutrient_results(analyte: Analyte, prediction: pl.DataFrame) -> pl.DataFrame:
    """Format each row's `NutrientResult` and comment; null where the value is held back."""
    codes = _format_tags(
        ValueUnit=get_modus_unit(analyte),
        ModusTestID=get_modus_test_id(analyte),
        ValueType="Calculated",
    )
    interval = _concatenate_text(
        ", interval ", pl.col("reported_lower"), " to ", pl.col("reported_upper")
    )
    return prediction.select(
        result=_concatenate_text(
            f"<NutrientResult>{_format_tags(Element=get_modus_element(analyte))}<Value>",
            pl.col("reported"),
            f'</Value>{codes}<ValueDesc xsi:nil="true"/></NutrientResult>\n',
        ),
        comment=_concatenate_text(
            f" {_escape_xml(analyte.name)} ",
            pl.col("reported"),
            " (",
            pl.col("status"),
            interval,
            ").",
        ),
    )


def _build_sample_parts(
    table: ResultTable, analytes: Sequence[Analyte], layers: dict[Layer, int]
) -> pl.DataFrame:
    """Build the XML fragments of each result that has a value. Add new depths to `layers`."""
    values = [
        _format_nutrient_results(analyte, table.predictions[analyte.name]) for analyte in analytes
    ]
    bottom = pl.col("depth_bottom_cm").round().cast(pl.Int64)
    top = pl.when(bottom.is_not_null()).then(pl.col("depth_top_cm").fill_null(0).round())
    samples = table.samples.with_columns(
        **{
            part: pl.concat_str((pl.lit(frame[part]) for frame in values), ignore_nulls=True)
            for part in ("result", "comment")
        },
        top=top.cast(pl.Int64),
        bottom=bottom,
    ).filter(pl.col("result") != "")
    depths = zip(samples["top"].to_list(), samples["bottom"].to_list(), strict=True)
    numbers = pl.Series(
        [layers.setdefault(depth, len(layers) + 1) for depth in depths], dtype=pl.Int64
    )
    point = pl.format('<Geometry epsg="4326">POINT ({} {})</Geometry>', "longitude", "latitude")
    return samples.select(
        "instrument",
        "top",
        "bottom",
        "comment",
        sample_id="id",
        metadata=pl.format(
            "<SampleNumber>{}</SampleNumber><FMISSampleID>{}</FMISSampleID>{}",
            _escape_xml_column("id"),
            _escape_xml_column("id"),
            point.fill_null(""),
        ),
        depth=pl.format(
            '<Depth DepthID="{}"><NutrientResults>\n{}</NutrientResults></Depth>', numbers, "result"
        ),
        origin=pl.concat_str(
            pl.format(" by model {}, version {}", _escape_xml_column("model"), "version").fill_null(
                ""
            ),
            pl.format(", instrument {}", _escape_xml_column("instrument")).fill_null(""),
        ),
    )


def _merge_depths(parts: pl.DataFrame) -> pl.DataFrame:
    """Merge rows by id and instrument: MODUS lists a sample's depths in one `SoilSample`."""
    comment = pl.format(" {}-{} cm:{}", "top", "bottom", "comment")
    return (
        parts.with_columns(comment=comment)
        .group_by("sample_id", "instrument", maintain_order=True)
        .agg(pl.col("metadata", "origin").first(), pl.col("depth", "comment").str.join(""))
    )


def _format_samples(parts: pl.DataFrame) -> bytes:
    sample = pl.format(
        "<SoilSample>\n<SampleMetaData>{}</SampleMetaData>\n<Depths>{}</Depths>\n"
        "<Comments>Predicted from spectra{}.{}</Comments>\n</SoilSample>\n",
        "metadata",
        "depth",
        "origin",
        "comment",
    )
    return parts.select(sample.str.join("")).item().encode()
