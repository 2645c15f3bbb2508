"""Models, their immutable versions, and aliases. Every change locks the model's row first."""

from typing import TYPE_CHECKING

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from models_store.access import audit
from models_store.access.audit import Author
from models_store.db.queries import delete_unreferenced, get_or_raise, insert_if_absent, insert_row
from models_store.errors import ConflictError, NotFoundError
from models_store.registry import policies
from models_store.tables.audit import AuditEntry
from models_store.tables.base import JsonObject
from models_store.tables.batches import BatchChunk
from models_store.tables.jobs import Job
from models_store.tables.registry import Alias, InstrumentAssignment, Model, Version, VersionPointer

if TYPE_CHECKING:
    from soilcal.model.description import Description

CHAMPION = "champion"
MOVE_ACTIONS = ("alias_moved", "instrument_moved")
MODEL_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"
ALIAS_PATTERN = r"^[A-Za-z][A-Za-z0-9._-]{0,63}$"
REF_PATTERN = r"^([0-9]{1,9}|[A-Za-z][A-Za-z0-9._-]{0,63})$"


def lock_or_create_model(session: Session, name: str) -> Model:
    """Return the locked model row, creating it if needed.

    A new model continues the version numbers of a deleted model with the same name.
    """
    last_number_query = select(func.max(AuditEntry.version)).where(AuditEntry.model == name)
    if not session.scalar(select(Model.name).where(Model.name == name)):
        insert_if_absent(
            session, Model(name=name, last_number=session.scalar(last_number_query) or 0)
        )
    return get_or_raise(session, Model, name, lock=True)


def add_version(
    session: Session,
    name: str,
    blob: str,
    description: Description,
    author: Author,
    *,
    dataset: str | None = None,
    origin: JsonObject | None = None,
) -> Version:
    """Insert the model's next version. The first becomes champion, unless a policy is active."""
    model = lock_or_create_model(session, name)
    is_first_version = not session.scalar(select(Version.id).where(Version.model == name).limit(1))
    model.last_number += 1
    version = Version(
        model=name,
        number=model.last_number,
        dataset=dataset,
        job=author.id if isinstance(author, Job) else None,
        origin=origin,
        client=author.client,
        blob=blob,
        units={
            target: target_description.unit
            for target, target_description in description.targets.items()
        },
        description=description.model_dump(mode="json"),
    )
    insert_row(session, version)
    action, source = ("imported", origin) if origin else ("made", {"dataset": dataset})
    audit.record_entry(
        session, author, f"version_{action}", name, model=name, version=version.number, after=source
    )
    if is_first_version and not policies.has_active_policy(session, name):
        promote_version(session, version, Alias, CHAMPION, author, "The model's first version.")
    return version


def resolve_version(
    session: Session, name: str, ref: str, instrument: str | None = None
) -> Version:
    """Return the version of model `name` that `ref`, a version number or an alias, refers to.

    If `ref` is the champion alias, a version assigned to `instrument` takes precedence.

    Raises:
        NotFoundError: If the model, the version or the alias does not exist.
    """
    if (
        instrument
        and ref == CHAMPION
        and (
            assigned_version := find_pointer_version(
                session, name, InstrumentAssignment, instrument
            )
        )
    ):
        return assigned_version
    if ref.isdecimal():
        query = select(Version).where(Version.model == name, Version.number == int(ref))
        version = session.scalar(query)
    else:
        version = find_pointer_version(session, name, Alias, ref)
    if version:
        return version
    get_or_raise(session, Model, name)
    detail = f"The model {name!r} has no version or alias {ref!r}. List its versions to see which."
    if ref == CHAMPION:
        detail = f"The model {name!r} has no champion. Promote one of its versions first."
    raise NotFoundError("version_not_found", detail)


def find_pointer_version(
    session: Session, name: str, pointer_type: type[VersionPointer], pointer_name: str
) -> Version | None:
    """Return the version that an alias or an instrument assignment refers to, or None."""
    return session.scalar(
        select(Version)
        .join(pointer_type)
        .where(pointer_type.model == name, pointer_type.name == pointer_name)
    )


def is_released(session: Session, version: Version) -> bool:
    """Return whether `version` may serve predictions. Without a policy, every version may.

    Under a policy, an alias or an instrument must point at it. A version that a later one
    superseded stays released while it meets the policy; a withdrawn or rolled-back one does not.
    """
    if (
        not policies.has_active_policy(session, version.model)
        or version.aliases
        or version.instruments
    ):
        return True
    moves = (
        select(AuditEntry.before, AuditEntry.version)
        .where(AuditEntry.model == version.model, AuditEntry.action.in_(MOVE_ACTIONS))
        .order_by(AuditEntry.id.desc())
    )
    for before, successor in session.execute(moves).all():
        if before and before["version"] == version.number:
            return (successor or 0) > version.number and not policies.find_violations(
                session, version
            )
    return False


def set_offline(
    session: Session, name: str, enabled: bool, author: Author, reason: str | None
) -> None:
    """Set whether `predict` keys may download the model's released versions as ONNX."""
    model = get_or_raise(session, Model, name, lock=True)
    if model.offline != enabled:
        change: JsonObject = {"before": {"offline": model.offline}, "after": {"offline": enabled}}
        audit.record_entry(
            session, author, "offline_set", name, model=name, reason=reason, **change
        )
        model.offline = enabled


def lock_version(session: Session, name: str, ref: str) -> Version:
    get_or_raise(session, Model, name, lock=True)
    return resolve_version(session, name, ref)


def promote_version(
    session: Session,
    version: Version,
    pointer_type: type[VersionPointer],
    pointer_name: str,
    author: Author,
    reason: str | None,
) -> AuditEntry:
    """Enforce the policy, then point an alias or an instrument at `version`.

    Every promotion goes through this function.
    """
    policies.enforce_policy(session, version, author, reason)
    entry = _record_move(
        session, version.model, pointer_type, pointer_name, version, author, reason
    )
    session.merge(pointer_type(model=version.model, name=pointer_name, version_id=version.id))
    return entry


def delete_pointer(
    session: Session,
    name: str,
    pointer_type: type[VersionPointer],
    pointer_name: str,
    author: Author,
    reason: str | None,
) -> None:
    get_or_raise(session, Model, name, lock=True)
    if not (row := session.get(pointer_type, (name, pointer_name))):
        detail = f"The model {name!r} has no {pointer_type.noun} {pointer_name!r}."
        raise NotFoundError("version_not_found", detail)
    _record_move(session, name, pointer_type, pointer_name, None, author, reason)
    session.delete(row)


def _record_move(
    session: Session,
    name: str,
    pointer_type: type[VersionPointer],
    pointer_name: str,
    version: Version | None,
    author: Author,
    reason: str | None,
) -> AuditEntry:
    previous = find_pointer_version(session, name, pointer_type, pointer_name)
    return audit.record_entry(
        session,
        author,
        f"{pointer_type.noun}_moved",
        pointer_name,
        model=name,
        version=version.number if version else None,
        before={"version": previous.number} if previous else None,
        after={"version": version.number} if version else None,
        reason=reason,
    )


def delete_version(session: Session, version: Version, author: Author, reason: str | None) -> None:
    name, number = version.model, version.number
    count_query = select(func.count(BatchChunk.batch.distinct())).where(
        BatchChunk.version_id == version.id
    )
    if batch_count := session.scalar(count_query):
        detail = f"Version {number} has stored batches ({batch_count}). Delete those first."
        raise ConflictError("in_use", detail)
    delete_unreferenced(session, version)
    audit.record_entry(
        session, author, "version_deleted", name, model=name, version=number, reason=reason
    )


def delete_model(
    session: Session, name: str, author: Author, reason: str | None, *, serving: bool = False
) -> None:
    """Delete a model and its versions.

    Raises:
        ConflictError: If a version has stored batches, or if the model has aliases or instrument
            assignments and `serving` is false.
    """
    model = get_or_raise(session, Model, name, lock=True)
    for pointer_type in (Alias, InstrumentAssignment):
        for pointer_name in session.scalars(
            select(pointer_type.name).where(pointer_type.model == name)
        ).all():
            if not serving:
                detail = (
                    f"This model is in use as {pointer_name!r}. Set `serving` to delete it anyway."
                )
                raise ConflictError("in_use", detail)
            delete_pointer(session, name, pointer_type, pointer_name, author, reason)
    for version in session.scalars(select(Version).where(Version.model == name)).all():
        delete_version(session, version, author, reason)
    delete_unreferenced(session, model)
    audit.record_entry(session, author, "model_deleted", name, model=name, reason=reason)
