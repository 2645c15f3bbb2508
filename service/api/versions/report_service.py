"""Rendering of a version's report. It is apart from `service` because it imports the templates."""

from fastapi.concurrency import run_in_threadpool

from models_store.access.keys import Identity
from service.api.core.app_state import AppState
from service.api.datasets.service import get_dataset_row
from service.api.versions.service import get_diagnostics, get_version
from soilcal.report.model_report import render_model_report


async def render_report(state: AppState, caller: Identity, name: str, ref: str) -> str:
    version = await run_in_threadpool(get_version, state.store, caller, name, ref)
    diagnostics = await get_diagnostics(state, name, str(version.version))
    dataset_id, origin = version.dataset, version.origin
    row = await run_in_threadpool(get_dataset_row, state.store, dataset_id) if dataset_id else None
    lineage = {
        "Created": f"{version.created_at:%Y-%m-%d %H:%M} UTC",
        "Aliases": ", ".join(version.aliases),
        "Dataset": row.name if row else None,
        "Dataset id": dataset_id,
        "Job": version.job,
        "Imported from": origin
        and f"{origin.model}, version {origin.version}, made on {origin.created_at:%Y-%m-%d}",
    }
    title = f"{version.model}, version {version.version}"
    return await run_in_threadpool(render_model_report, title, version, diagnostics, lineage)
