"""Filtering stored results by time, instrument, batch and client."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field
from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from models_store.db.queries import get_or_raise
from models_store.tables.batches import Batch, BatchChunk, SampleResult
from models_store.tables.registry import Version


def _validate_timestamp(timestamp: datetime) -> datetime:
    if not 1970 <= timestamp.year < 9000:
        raise ValueError(f"the year must be from 1970 to 8999, not {timestamp.year}")
    return timestamp.replace(tzinfo=timestamp.tzinfo or UTC)


BatchId = Annotated[str, Field(max_length=64)]
Timestamp = Annotated[datetime, AfterValidator(_validate_timestamp)]


class ResultFilter(BaseModel):
    """A filter on stored results. Times are submission times, in UTC unless they have an offset."""

    since: Timestamp | None = Field(None, description="At or after this time.")
    until: Timestamp | None = Field(None, description="Before this time.")
    instrument: str | None = Field(None, max_length=255)
    client: str | None = Field(None, max_length=255)
    batch: list[BatchId] = Field([], max_length=1000)

    def build_conditions(
        self, time: Any, instrument: Any, client: Any, batch: Any
    ) -> Iterator[Any]:
        """Yield the filter's SQL conditions on the given columns."""
        if self.since:
            yield time >= self.since
        if self.until:
            yield time < self.until
        if self.instrument:
            yield instrument == self.instrument
        if self.client:
            yield client == self.client
        if self.batch:
            yield batch.in_(self.batch)

    def check_batches_exist(self, session: Session) -> None:
        for batch_id in self.batch:
            get_or_raise(session, Batch, batch_id)

    def select_chunks(self, model: str) -> Select[Any]:
        """Build a query for the chunks of `self.batch`, or else of `model`, newest batch first."""
        columns = Batch.created_at, BatchChunk.instrument, Batch.client, Batch.id
        query = select(BatchChunk).join(Batch).where(Batch.ready, *self.build_conditions(*columns))
        if not self.batch:
            version_ids = select(Version.id).where(Version.model == model)
            query = query.where(BatchChunk.version_id.in_(version_ids))
        return query.order_by(Batch.created_at.desc(), Batch.id, BatchChunk.number)


def get_chunk_results(
    session: Session, chunk: BatchChunk, positions: list[int]
) -> Sequence[SampleResult]:
    query = select(SampleResult).filter_by(batch=chunk.batch).order_by(SampleResult.position)
    return session.scalars(query.where(SampleResult.position.in_(positions))).all()
