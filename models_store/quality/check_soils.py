"""Looking up check soils, by sample id and by client."""

from collections.abc import Iterable, Iterator, Set

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from models_store.errors import NotFoundError
from models_store.tables.control import CheckSoil, CheckSoilClient


def normalize_id(sample_id: str) -> str:
    return sample_id.strip().casefold()


class CheckSoilIds(Set[str]):
    """A set whose membership test ignores letter case and surrounding whitespace."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._ids = set(ids)
        self._by_normalized_id = {normalize_id(soil_id): soil_id for soil_id in sorted(self._ids)}

    def resolve_id(self, sample_id: str) -> str | None:
        """Return the check soil id that matches `sample_id`. An exact match takes precedence."""
        if sample_id in self._ids:
            return sample_id
        return self._by_normalized_id.get(normalize_id(sample_id))

    def __contains__(self, sample_id: object) -> bool:
        return isinstance(sample_id, str) and normalize_id(sample_id) in self._by_normalized_id

    def __iter__(self) -> Iterator[str]:
        return iter(self._ids)

    def __len__(self) -> int:
        return len(self._ids)


def select_client_soils(client: str) -> Select[str]:
    """Build a query for the ids of the check soils of `client`, including removed ones."""
    return select(CheckSoilClient.check_soil).where(CheckSoilClient.client == client)


def get_check_soil_ids(session: Session, client: str | None) -> CheckSoilIds:
    """Return the ids of the active check soils of `client`, or of all clients if it is None."""
    query = select(CheckSoil.id).where(CheckSoil.removed_at.is_(None))
    if client is not None:
        query = query.where(CheckSoil.id.in_(select_client_soils(client)))
    return CheckSoilIds(session.scalars(query))


def lock_check_soil(session: Session, sample_id: str) -> CheckSoil | None:
    """Lock and return the check soil, even if removed. The lock serializes chart changes."""
    soil_id = get_check_soil_ids(session, None).resolve_id(sample_id)
    soil_id = soil_id or CheckSoilIds(session.scalars(select(CheckSoil.id))).resolve_id(sample_id)
    if soil_id is None:
        return None
    lock = {"key_share": True}
    return session.get(CheckSoil, soil_id, with_for_update=lock, populate_existing=True)


def lock_check_soil_or_raise(
    session: Session, sample_id: str, *, allow_removed: bool = False
) -> CheckSoil:
    soil = lock_check_soil(session, sample_id)
    if soil is None or (soil.removed_at and not allow_removed):
        detail = f"{sample_id!r} is not a check soil. GET /v1/check-soils lists them."
        raise NotFoundError("check_soil_not_found", detail)
    return soil
