"""Map tasks that run in a subprocess while the request waits.

Slow imports are inside the functions, because the API process imports this module.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from sqlalchemy.orm import Session

from models_store.blobs.blob_store import BlobStore
from models_store.db.queries import get_or_raise
from models_store.fields import runs
from models_store.registry.datasets import load_dataset
from models_store.results import batches
from models_store.results.predictions import get_version_analytes
from models_store.settings import Settings
from models_store.store import Store, get_cached_store
from models_store.tables.base import JsonObject
from models_store.tables.batches import Batch
from models_store.tables.runs import Map, Run, RunPrediction
from soilcal.core.results import Reason
from soilcal.field.mapping.schemas import MapOptions
from soilcal.field.sampling.core_diagnostics import CoreDiagnostics
from soilcal.formats.scans import format_names
from soilcal.formats.unpack import Upload
from soilcal.formats.writers.result_table import ResultTable
from soilcal.model.calibration import Calibration

if TYPE_CHECKING:
    from soilcal.field.mapping.field_map import FieldMap
    from soilcal.field.mapping.survey import GeoreferencedResults
    from soilcal.field.sampling.strata import Strata

Boundary = JsonObject | Sequence[Upload] | None


def prepare_survey(
    settings: Settings,
    table: type[Batch | RunPrediction],
    row_ids: Sequence[str],
    boundary: Boundary,
    options: MapOptions,
) -> str:
    """Build and validate a survey, and return its blob name.

    `row_ids` has one prediction of a run, or batches from the oldest to the newest.
    """
    from soilcal.field.mapping.core_residuals import attach_cores
    from soilcal.field.mapping.field_map import check_options
    from soilcal.field.mapping.georeferencing import georeference_results, make_skill_warnings
    from soilcal.field.mapping.survey import Survey
    from soilcal.formats.boundary import read_boundary

    polygons = None if boundary is None else read_boundary(boundary)
    store = get_cached_store(settings)
    with store.read() as session:
        rows: list[Any] = [get_or_raise(session, table, row_id) for row_id in row_ids]
        tables, crs, core_diagnostics = _load_results(store, session, rows)
    row, versions = rows[-1], {row.version_id: row.model_version for row in rows}
    calibration = store.blobs.load_record(row.model_version.blob, Calibration)
    coverage, batch_indices = row.coverage, None
    if len(rows) > 1:
        batch_indices = np.repeat(range(len(rows)), [batch.overview["samples"] for batch in rows])
        coverage = np.array([batch.coverage for batch in rows])[batch_indices]
    results = georeference_results(
        tables, calibration, coverage, options.layer, options.year, batch_indices
    )
    other_calibrations = (
        store.blobs.load_record(version.blob, Calibration)
        for version in versions.values()
        if version.id != row.version_id
    )
    warnings = make_skill_warnings(chain([calibration], other_calibrations), core_diagnostics)
    warnings += _make_batch_warnings(rows)
    strata = None
    # A core's residual corrects only the readings of the version that was fitted on it.
    if len(versions) == 1 and (dataset_id := row.model_version.dataset):
        dataset = load_dataset(store, dataset_id)
        results, core_warnings = attach_cores(results, dataset, calibration, core_diagnostics, crs)
        warnings = core_warnings + warnings
        strata = _load_strata(store, row.run, results) if isinstance(row, RunPrediction) else None
    survey = Survey.from_results(results, polygons, options.cell_size, strata)
    survey.warnings.extend(warnings)
    check_options(survey, options)
    return store.blobs.put_record(survey)


def _make_batch_warnings(rows: Sequence[Batch | RunPrediction]) -> list[Reason]:
    """Warn of batches, given oldest first, that may not be one consistent survey."""
    from soilcal.field.mapping.georeferencing import MAX_SURVEY_DAYS

    warnings = []
    if len(numbers := sorted({row.model_version.number for row in rows})) > 1:
        message = (
            f"The batches were predicted by versions {format_names(map(str, numbers))}. A "
            "difference between the versions appears as a difference in the soil, and no cores "
            "adjust the means."
        )
        warnings.append(Reason(code="mixed_versions", message=message))
    if (day_count := (rows[-1].created_at - rows[0].created_at).days) > MAX_SURVEY_DAYS:
        message = (
            f"The batches were uploaded over {day_count} days. Samples without a sampling date "
            "are mapped as one survey."
        )
        warnings.append(Reason(code="uploads_far_apart", message=message))
    return warnings


def _load_results(
    store: Store, session: Session, rows: Sequence[Any]
) -> tuple[Iterable[ResultTable], str | None, dict[str, CoreDiagnostics]]:
    """Return the result tables, their file's coordinate system, and the run's core diagnostics."""
    if isinstance(row := rows[-1], Batch):
        analytes = get_version_analytes(row.model_version)
        batch_tables = (batches.iter_result_tables(store, batch, analytes) for batch in rows)
        return chain.from_iterable(batch_tables), None, {}
    run = get_or_raise(session, Run, row.run)
    tables = runs.RunPoints(session, run, row).iterate_tables(store.blobs)
    diagnostics = {name: CoreDiagnostics(**fields) for name, fields in (row.cores or {}).items()}
    return tables, run.overview["crs"], diagnostics


def _load_strata(store: Store, run_id: str, results: GeoreferencedResults) -> Strata | None:
    """Load the strata of the run's proposal that the cores in `results` were taken for, if any."""
    from soilcal.field.sampling.strata import Strata, find_cored_proposal

    with store.read() as session:
        proposals = get_or_raise(session, Run, run_id).proposals
        sites_by_blob = {row.strata: list(row.sites.values()) for row in proposals if row.strata}
    coordinates = [target.cores.places for target in results.properties.values() if target.cores]
    blob = find_cored_proposal(sites_by_blob, np.vstack(coordinates)) if coordinates else None
    return store.blobs.load_record(blob, Strata) if blob else None


@dataclass(frozen=True)
class MapExporter:
    """An exporter of the stored map that the detached `row` describes."""

    blobs: BlobStore
    row: Map

    @property
    def provenance(self) -> JsonObject:
        return {"model": self.row.model, "version": self.row.version}

    def export_geotiff(self, target: str | None) -> bytes:
        from soilcal.field.export.gis_files import write_geotiff

        field_map = self._load_map()
        return write_geotiff(field_map, field_map.resolve_target(target), self.provenance)

    def export_zones(
        self, output_format: str, rates: Sequence[float], rate_unit: str | None
    ) -> bytes:
        from soilcal.field.export.gis_files import ZONE_WRITERS, build_zone_features

        features = build_zone_features(self._load_map(), self.provenance, rates, rate_unit)
        return ZONE_WRITERS[output_format](features)

    def export_preview(self, target: str | None) -> bytes:
        from soilcal.field.export.preview import build_preview

        field_map = self._load_map()
        return build_preview(field_map, field_map.resolve_target(target)).model_dump_json().encode()

    def export_report(self, rates: Sequence[float], rate_unit: str | None) -> bytes:
        from soilcal.field.export.report import render_field_report

        row, field_map = self.row, self._load_map()
        header_fields = {
            "Model": f"{row.model}, version {row.version}",
            "Mapped": f"{row.created_at:%Y-%m-%d %H:%M} UTC",
            "Map id": row.id,
        }
        if not any(target.stock_basis for target in field_map.summary.targets.values()):
            # A map stored by 0.2.0 has no `stock_basis`: its stock is based on its options.
            depth, density = row.options["depth_cm"], row.options["bulk_density"]
            header_fields["Stock’s depth"] = depth and f"{depth:g} cm"
            header_fields["Bulk density"] = density and f"{density:g} g/cm³, taken as exact"
        return render_field_report(row.name, field_map, header_fields, rates, rate_unit).encode()

    def _load_map(self) -> FieldMap:
        from soilcal.field.mapping.field_map import FieldMap

        return self.blobs.load_record(self.row.blob, FieldMap)
