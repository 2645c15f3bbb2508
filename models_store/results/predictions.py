"""Version resolution, access checks and status counts shared by batches and runs."""

from collections import Counter
from typing import NamedTuple, cast

from sqlalchemy import ColumnElement, and_, select, true
from sqlalchemy.orm import Session

from models_store.access.keys import Identity
from models_store.db.queries import make_not_found_error
from models_store.errors import ForbiddenError
from models_store.registry import model_registry
from models_store.registry.version_tests import describe_version
from models_store.results import reporting_rules
from models_store.tables.base import Base
from models_store.tables.mixins import JobOutputMixin, PredictionMixin
from models_store.tables.registry import Version
from soilcal.formats.writers.result_table import Analyte, count_results
from soilcal.model.version_reasons import UNRELEASED_REASON
from soilcal.prediction.predict import PredictionOptions


class ResolvedVersion(NamedTuple):
    """A model version, with the prediction options and reporting rules currently in effect."""

    id: str
    blob: str
    options: PredictionOptions

    @property
    def number(self) -> int:
        return cast(int, self.options.version)

    def authorize(self, caller: Identity) -> None:
        """Raise `ForbiddenError` if the version is unreleased and `caller` may only predict."""
        if self.options.unreleased and not caller.has_role("calibrate"):
            raise ForbiddenError(
                UNRELEASED_REASON.code,
                f"Version {self.number} of {self.options.model!r} is not released under the "
                "model's policy, so a key with the role 'predict' cannot use it. Use the champion, "
                "or ask for this version to be promoted.",
            )


def resolve_version(
    session: Session, model: str, ref: str, instrument: str | None = None
) -> ResolvedVersion:
    """Resolve `ref`, a version number or alias, for `instrument`, with its reporting rules."""
    version = model_registry.resolve_version(session, model, ref, instrument)
    rules = reporting_rules.get_rules(session, model, version.units)
    options = PredictionOptions(
        model=model,
        version=version.number,
        instrument=instrument,
        rules=rules,
        unreleased=not model_registry.is_released(session, version),
        refutations=describe_version(session, version).get_refutations(),
    )
    return ResolvedVersion(version.id, version.blob, options)


def build_visibility_filter(table: type[JobOutputMixin], caller: Identity) -> ColumnElement[bool]:
    """Build the condition that a row is ready and `caller` may read it."""
    may_read_all = caller.has_role("calibrate")
    return and_(table.ready, true() if may_read_all else table.client == caller.client)


def get_visible_or_raise[Row: JobOutputMixin](
    session: Session, table: type[Row], row_id: str, caller: Identity
) -> Row:
    """Return the row with `row_id`, or raise `NotFoundError` if `caller` may not read it."""
    query = select(table).where(table.id == row_id, build_visibility_filter(table, caller))
    if (row := session.scalar(query)) is None:
        raise make_not_found_error(cast(type[Base], table), row_id)
    return row


def add_result_counts(row: PredictionMixin, results: bytes) -> None:
    """Add the statuses and reason codes of `results`, a JSON array, to the counts in `row`."""
    statuses, reasons = count_results(results)
    row.statuses = dict(sorted((Counter(row.statuses) + statuses).items()))
    row.reasons = dict(sorted((Counter(row.reasons) + reasons).items()))


def get_version_analytes(version: Version) -> list[Analyte]:
    targets = version.description["targets"]
    return [Analyte(name, target["unit"], target["method"]) for name, target in targets.items()]
