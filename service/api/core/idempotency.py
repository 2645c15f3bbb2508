"""Idempotent resource creation with the Idempotency-Key header."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, Header, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel
from sqlalchemy.orm import Session

from models_store.db.queries import insert_if_absent
from models_store.errors import ConflictError
from models_store.tables.access import IdempotencyRecord
from service.api.core.app_state import AppStateDep
from service.api.core.auth import CallerDep
from service.api.core.fingerprints import compute_fingerprint


class Idempotency:
    """The caller and optional Idempotency-Key of a request that creates a resource."""

    def __init__(
        self,
        request: Request,
        state: AppStateDep,
        caller: CallerDep,
        key: Annotated[
            str | None,
            Header(
                alias="Idempotency-Key",
                max_length=255,
                description="A repeat with the same key and content returns the first result.",
            ),
        ] = None,
    ) -> None:
        self.state, self.caller = state, caller
        self.has_key = bool(key)
        self._primary_key = {"client": caller.client, "route": request.url.path, "key": key}

    async def create_once[Prepared](
        self,
        content: BaseModel,
        prepare: Callable[[], Awaitable[Prepared]],
        insert: Callable[[Session, Prepared], str],
        has_same_content: Callable[[str], bool] = lambda resource_id: True,
    ) -> str:
        """Create a resource and return its id, or return the id from an earlier identical request.

        Args:
            content: The request content whose fingerprint identifies a repeat.
            prepare: Does the slow work, outside any transaction.
            insert: Inserts the prepared value in a write transaction and returns its id.
            has_same_content: Compares the request with a resource stored without a fingerprint.

        Raises:
            ConflictError: If the key was used with different content.
        """
        record = None
        if self.has_key:
            fingerprint = await run_in_threadpool(compute_fingerprint, content)
            record = IdempotencyRecord(**self._primary_key, fingerprint=fingerprint, resource="")
            if existing_id := await run_in_threadpool(
                self._find_existing_id, fingerprint, has_same_content
            ):
                return existing_id
        return await run_in_threadpool(self._commit_resource, record, insert, await prepare())

    def _find_existing_id(
        self, fingerprint: str, has_same_content: Callable[[str], bool]
    ) -> str | None:
        with self.state.store.read() as session:
            record = session.get(IdempotencyRecord, self._primary_key)
        if record and not record.fingerprint and has_same_content(record.resource):
            return record.resource
        return _get_matching_resource_id(record, fingerprint) if record else None

    def _commit_resource[Prepared](
        self,
        record: IdempotencyRecord | None,
        insert: Callable[[Session, Prepared], str],
        prepared: Prepared,
    ) -> str:
        with self.state.store.write() as session:
            if record is None:
                return insert(session, prepared)
            if not insert_if_absent(session, record):
                return _get_matching_resource_id(
                    session.get_one(IdempotencyRecord, self._primary_key), record.fingerprint
                )
            record.resource = insert(session, prepared)
            return record.resource


IdempotencyDep = Annotated[Idempotency, Depends()]


def _get_matching_resource_id(record: IdempotencyRecord, fingerprint: str) -> str:
    if record.fingerprint != fingerprint:
        raise ConflictError(
            "idempotency_key_reused",
            "This Idempotency-Key was already used with different content. Use a new key.",
        )
    return record.resource
