"""Migration of stored records from earlier format versions.

To change a stored field of a released format, raise `FORMAT_VERSION` and add a converter to
`CONVERTERS` for each record that has the field. Nested records are converted first.

Two other places hold conversions that this lowest layer cannot import:

- `soilcal.model.format_migrations` computes fields that need a loaded calibration. It runs
  after these converters, through `SerializableRecord.complete_migration`.
- `migrations/versions/` has the Alembic revisions for tables and their JSON columns.
"""

from collections.abc import Callable
from math import inf
from typing import Any

Fields = dict[str, Any]
Converter = Callable[[Fields], Fields]

FORMAT_VERSION = 3


def add_fields(**defaults: Any) -> Converter:
    return lambda fields: fields | defaults


def convert_slopes(document: Any) -> Any:
    """Convert format 1's slopes (predicted on reference). The two slopes multiply to r²."""
    if isinstance(document, list):
        return [convert_slopes(item) for item in document]
    if not isinstance(document, dict):
        return document
    document = {key: convert_slopes(item) for key, item in document.items()}
    if isinstance(slope := document.get("slope"), float):
        correlation = document["correlation"]
        document["slope"] = None if correlation is None else slope and correlation**2 / slope
    return document


def _migrate_calibration_v1(fields: Fields) -> Fields:
    description = convert_slopes(fields["description"])
    return fields | {"description": description, "corrections": [], "sums": []}


# By source format version, then by record name.
CONVERTERS: dict[int, dict[str, Converter]] = {
    1: {
        "Calibration": _migrate_calibration_v1,
        "Column": add_fields(above_limit=None),
        "Domain": add_fields(moisture=None, widens_early=False),
        "Intervals": add_fields(growth=(1.0, 1.0, 0.0), freedom=None, tail=(0.0, 1.0)),
        "Library": add_fields(instrument=None, lineage=[], id_column=None),
        "Pipeline": add_fields(ceiling=1e100),
        "Predictor": add_fields(drift=None, possible=(-inf, inf), upper_limit=inf),
        "SampleChunk": add_fields(instrument=None, replicates=None),
        "Scans": add_fields(id_column=None, ids_assumed=False, devices=[], files=[], sheets=[]),
    },
    2: {
        "Calibration": add_fields(repeatability=None, disagreement_limit=1.0),
        "Cores": add_fields(at_readings=None, bulk_density=None, fitted=None, layers=[]),
        "FieldMap": add_fields(),  # Only its summary has new fields, and they have defaults.
        "Library": add_fields(repeat_scans=None),
        "LocalModel": add_fields(float32_products=True),
        "Predictor": add_fields(signed=False),
        "Survey": add_fields(bulk_density=None, layer_indices=None, layers=[], strata=None),
    },
}


def migrate_fields(record: str, fields: Fields, version: int) -> Fields:
    for source_version in range(version, FORMAT_VERSION):
        if convert := CONVERTERS[source_version].get(record):
            fields = convert(fields)
    return fields
