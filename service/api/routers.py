"""The list of endpoint modules, which are imported lazily."""

from collections.abc import Iterable, Iterator
from importlib import import_module

from fastapi import APIRouter

# In the order of the API reference, each with a path segment of its routes. The segment only tells
# the lazy application which module to try first.
ENDPOINT_MODULES = {
    "predictions.endpoints": "predict",
    "datasets.endpoints": "datasets",
    "datasets.preview_endpoints": "preview",
    "calibrations.endpoints": "calibrations",
    "comparisons.endpoints": "comparisons",
    "adaptations.endpoints": "adaptations",
    "jobs.endpoints": "jobs",
    "batches.endpoints": "batches",
    "exports.endpoints": "batches",
    "results.endpoints": "results",
    "lab_values.endpoints": "lab-values",
    "runs.endpoints": "runs",
    "sites.endpoints": "sites",
    "maps.endpoints": "maps",
    "models.endpoints": "models",
    "versions.endpoints": "versions",
    "versions.report_endpoints": "report",
    "versions.export_endpoints": "export",
    "evaluations.endpoints": "tests",
    "releases.endpoints": "aliases",
    "releases.policy_endpoints": "policy",
    "reporting.endpoints": "reporting",
    "monitoring.endpoints": "monitoring",
    "replays.endpoints": "replays",
    "sample_selection.endpoints": "picks",
    "check_soils.endpoints": "check-soils",
    "inference.endpoints": "v2",
    "audit": "audit",
    "keys": "keys",
    "webhooks.endpoints": "webhooks",
    "usage": "usage",
    "health": "healthz",
    "console": "console",
}


def sort_modules_for_path(module_names: Iterable[str], path: str) -> list[str]:
    """Sort first the modules whose segment is in `path`, from its last segment to its first."""
    positions = {segment: index for index, segment in enumerate(path.split("/"))}
    return sorted(module_names, key=lambda name: -positions.get(ENDPOINT_MODULES[name], 0))


def import_routers(*module_names: str) -> Iterator[APIRouter]:
    """Import `module_names`, or all endpoint modules by default, and yield their routers."""
    for name in module_names or ENDPOINT_MODULES:
        module = import_module(f"{__package__}.{name}")
        yield from (value for value in vars(module).values() if isinstance(value, APIRouter))
