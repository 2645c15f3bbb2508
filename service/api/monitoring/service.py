"""Evaluation of a version's stored results, with a page of their points."""

from models_store.lab_values.monitoring import monitor_version
from models_store.registry.model_registry import resolve_version
from models_store.store import Store
from service.api.monitoring.schemas import MonitoringQuery, MonitoringResource
from soilcal.core.numerics.arrays import Ints


def get_monitoring(store: Store, name: str, ref: str, query: MonitoringQuery) -> MonitoringResource:
    def select_page(indices: Ints) -> Ints:
        step = 1 if query.start == "oldest" else -1
        return indices[::step][query.offset : query.offset + query.limit][::step]

    with store.read() as session:
        version = resolve_version(session, name, ref)
        targets = monitor_version(session, version, query, query.run, select_page)
    return MonitoringResource(
        model=name, version=version.number, limit=query.limit, offset=query.offset, targets=targets
    )
