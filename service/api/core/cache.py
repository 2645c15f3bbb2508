"""An in-memory cache, so that predictions need no database or disk access."""

import asyncio
import math
import time
from collections.abc import Callable, Hashable


class AsyncCache[Key: Hashable, Value]:
    """An LRU cache with expiry. Concurrent misses share one load; errors are not cached."""

    def __init__(
        self, load: Callable[[Key], Value], capacity: int, ttl_seconds: float = math.inf
    ) -> None:
        self._load, self._capacity, self._ttl_seconds = load, capacity, ttl_seconds
        self._entries: dict[Key, tuple[float, asyncio.Future[Value]]] = {}

    async def get(self, key: Key) -> Value:
        entries, now = self._entries, time.monotonic()
        expires_at, future = entries.pop(key, (now, None))
        if future is None or expires_at <= now:
            expires_at = now + self._ttl_seconds
            future = asyncio.get_running_loop().run_in_executor(None, self._load, key)
        entries[key] = expires_at, future
        try:
            value = future.result() if future.done() else await asyncio.shield(future)
        except Exception:
            entries.pop(key, None)
            raise
        if len(entries) > self._capacity:
            del entries[next(iter(entries))]
        return value

    def clear(self) -> None:
        """Remove all entries. Thread-safe: loads in progress complete into the old dictionary."""
        self._entries = {}
