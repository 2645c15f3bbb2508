"""State shared by the requests of one API process. Numerical modules are imported lazily."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import Depends, Request

from models_store.access import keys
from models_store.access.keys import Identity
from models_store.store import Store
from service.api.core.cache import AsyncCache
from service.api.core.concurrency_limits import AdmissionController
from service.api.core.errors import HttpError
from service.api.core.job_poller import JobPoller
from service.api.core.prediction_batcher import PredictionBatcher
from service.api.core.process_pool import ProcessPool

if TYPE_CHECKING:
    from models_store.results.predictions import ResolvedVersion
    from soilcal.model.calibration import Calibration

# How long another process may keep using a revoked key or an alias's previous version.
CACHE_TTL_SECONDS = 1
CACHE_CAPACITY = 4096


class AppState:
    """The store, caches and process pool that endpoints receive as `AppStateDep`."""

    def __init__(
        self,
        store: Store,
        wake_workers: Callable[[], None],
        process_pool: ProcessPool,
        local_keys: Mapping[str, Identity],
    ) -> None:
        self.store = store
        self.settings = store.settings
        self.wake_workers = wake_workers
        self.process_pool = process_pool
        self.identity_cache = AsyncCache(self._load_identity, CACHE_CAPACITY, CACHE_TTL_SECONDS)
        self.version_cache = AsyncCache(self._load_version, CACHE_CAPACITY, CACHE_TTL_SECONDS)
        self.calibration_cache = AsyncCache(self._load_calibration, store.settings.cached_models)
        self.prediction_batcher = PredictionBatcher()
        self.admission = AdmissionController(store.settings)
        self.job_poller = JobPoller(store)
        self._local_keys = local_keys

    async def load_authorized_model(
        self, caller: Identity, name: str, ref: str, instrument: str | None = None
    ) -> tuple[ResolvedVersion, Calibration]:
        """Return the cached version and calibration, if `caller` may predict with them."""
        version = await self.version_cache.get((name, ref, instrument))
        # The cache is shared by all keys, so the role is checked on every request.
        version.authorize(caller)
        return version, await self.calibration_cache.get(version.blob)

    def _load_identity(self, secret: str) -> Identity:
        digest = keys.hash_secret(secret)
        with self.store.read() as session:
            if caller := self._local_keys.get(secret) or keys.find_identity(session, digest):
                return caller
            raise make_unauthorized_error("invalid_key", keys.describe_invalid_key(session, digest))

    def _load_version(self, key: tuple[Any, ...]) -> ResolvedVersion:
        """Resolve a `key` of (model name, version number or alias[, instrument])."""
        from models_store.results.predictions import resolve_version

        with self.store.read() as session:
            return resolve_version(session, *key)

    def _load_calibration(self, blob: str) -> Calibration:
        from soilcal.model.calibration import Calibration

        return self.store.blobs.load_record(blob, Calibration)


def make_unauthorized_error(code: str, detail: str) -> HttpError:
    return HttpError(401, code, detail, {"WWW-Authenticate": "Bearer"})


def get_app_state(request: Request) -> AppState:
    return request.app.state.soilcal


async def _provide_app_state(request: Request) -> AppState:
    return get_app_state(request)


AppStateDep = Annotated[AppState, Depends(_provide_app_state)]
