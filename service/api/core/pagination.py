"""Limit and offset pagination."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Query
from pydantic import BaseModel, ConfigDict
from sqlalchemy import Select, func, select

from service.api.core.app_state import AppStateDep


class Resource(BaseModel):
    """A response schema that can be validated from the attributes of a database row."""

    model_config = ConfigDict(from_attributes=True)


class Page[Item](BaseModel):
    items: list[Item]
    total: int
    limit: int
    offset: int


@dataclass
class Paginator:
    state: AppStateDep
    limit: Annotated[int, Query(ge=1, le=1000)] = 100
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0

    def fetch_page[Item](self, query: Select[Any], to_item: Callable[[Any], Item]) -> Page[Item]:
        """Run `query` with the limit and offset, and convert each row with `to_item`."""
        with self.state.store.read() as session:
            count_query = select(func.count()).select_from(query.order_by(None).subquery())
            total = session.execute(count_query).scalar_one()
            rows = session.scalars(query.limit(self.limit).offset(self.offset))
            items = [to_item(row) for row in rows]
        return Page(items=items, total=total, limit=self.limit, offset=self.offset)


PaginatorDep = Annotated[Paginator, Depends()]
