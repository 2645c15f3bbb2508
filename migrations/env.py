from typing import Literal

from alembic import context

from models_store.tables import Base
from models_store.tables.base import UtcTime


def render_item(kind: str, item: object, _: object) -> str | Literal[False]:
    """Render `UtcTime` as a plain type, so that revisions do not import the table classes."""
    return "sa.DateTime(timezone=True)" if isinstance(item, UtcTime) else False


context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Base.metadata,
    render_item=render_item,
)
context.run_migrations()
