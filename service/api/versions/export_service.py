"""Export of a version as a model file or an ONNX file, and the rules on who may download it."""

import asyncio
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

from fastapi.concurrency import run_in_threadpool

from models_store.access.keys import Identity
from models_store.errors import ForbiddenError
from models_store.registry import model_file, model_registry, onnx_files
from models_store.registry.onnx_files import OnnxSource
from models_store.results.predictions import resolve_version
from models_store.store import Store
from models_store.tables.registry import Model, Version
from service.api.core.app_state import AppState
from service.api.versions import tasks
from soilcal.core.errors import InputError
from soilcal.model.onnx_metadata import OnnxMetadata, build_onnx_metadata

# By version id, so that concurrent downloads wait for one build.
_build_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


def export_model_file(
    store: Store, caller: Identity, name: str, ref: str, include_samples: bool
) -> tuple[str, bytes]:
    """Return the name and the content of the version's `.soilcal` file."""
    with store.read() as session:
        version = model_registry.resolve_version(session, name, ref)
    if not caller.has_role("calibrate"):
        raise ForbiddenError(
            "forbidden",
            f"The format 'soilcal' requires the role 'calibrate', but the key has {caller.role!r}. "
            "It can download only the format 'onnx'.",
        )
    content = model_file.export_version(store, version, include_samples)
    return f"{name}-{version.number}.soilcal", content


async def export_onnx_file(
    state: AppState, caller: Identity, name: str, ref: str, include_samples: bool
) -> tuple[str, Path]:
    """Return the name of the version's ONNX file and the path of its blob, built if necessary.

    Raises:
        ForbiddenError: If `caller` may only predict, and the model's `offline` is false or the
            version is unreleased.
        InputError: If `include_samples` is set, or the version has no ONNX form.
    """
    if include_samples:
        detail = "include_samples applies only to the format 'soilcal': an ONNX file has no ids."
        raise InputError("invalid_request", detail)
    source = await run_in_threadpool(_load_authorized_source, state.store, caller, name, ref)
    async with _build_locks.setdefault(source.version_id, asyncio.Lock()):
        blob = await run_in_threadpool(onnx_files.find_onnx_blob, state.store, source)
        if not blob:
            task = partial(tasks.build_onnx_file, state.settings, source)
            blob = await state.process_pool.run(task)
    return f"{name}-{source.number}.onnx", state.store.blobs.get_path(blob)


async def get_onnx_metadata(
    state: AppState, caller: Identity, name: str, ref: str, instrument: str | None
) -> OnnxMetadata:
    version, calibration = await state.load_authorized_model(caller, name, ref, instrument)
    return build_onnx_metadata(calibration, name, version.number)


def _load_authorized_source(store: Store, caller: Identity, name: str, ref: str) -> OnnxSource:
    with store.read() as session:
        version = resolve_version(session, name, ref)
        if not (caller.has_role("calibrate") or session.get_one(Model, name).offline):
            raise ForbiddenError(
                "offline_disabled",
                f"Offline use of {name!r} is disabled, so a key with the role 'predict' cannot "
                f"download it. Its owner can run `soilcal models offline {name} --enable`.",
            )
        version.authorize(caller)
        return onnx_files.load_onnx_source(session, session.get_one(Version, version.id))
