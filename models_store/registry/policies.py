"""Release policies: the requirements that a version must meet before it is promoted."""

from collections.abc import Iterator

from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from models_store.access import audit
from models_store.access.audit import Author
from models_store.access.keys import normalize_client_name
from models_store.db.queries import insert_if_absent
from models_store.errors import ConflictError
from models_store.tables.registry import Approval, Policy, Version


class PolicyRequirements(BaseModel):
    require_test: bool = Field(False, description="Each property has passed its latest test.")
    require_second_person: bool = Field(
        False, description="A client other than the version's creator approves or promotes it."
    )
    require_reason: bool = Field(False, description="The promotion has a reason.")

    def get_enabled_names(self) -> set[str]:
        return {name for name in PolicyRequirements.model_fields if getattr(self, name)}


class PolicyViolation(BaseModel):
    code: str
    message: str


def get_requirements(session: Session, name: str) -> PolicyRequirements:
    policy = session.get(Policy, name)
    return PolicyRequirements.model_validate(policy.requirements if policy else {})


def set_requirements(
    session: Session,
    name: str,
    requirements: PolicyRequirements,
    author: Author,
    reason: str | None,
) -> None:
    before = get_requirements(session, name).model_dump()
    after = requirements.model_dump(include=set(before))
    if after != before:
        session.merge(Policy(model=name, requirements=after))
        audit.record_entry(
            session,
            author,
            "policy_set",
            name,
            model=name,
            reason=reason,
            before=before,
            after=after,
        )


def is_created_by(version: Version, author: Author) -> bool:
    return normalize_client_name(version.client or "") == normalize_client_name(author.client)


def approve_version(session: Session, version: Version, author: Author, reason: str | None) -> None:
    key = {"version_id": version.id, "client": author.client}
    if not session.get(Approval, key) and insert_if_absent(session, Approval(**key)):
        name, number = version.model, version.number
        audit.record_entry(
            session, author, "version_approved", name, model=name, version=number, reason=reason
        )


def _find_test_violations(session: Session, version: Version) -> Iterator[PolicyViolation]:
    # Imported lazily: it loads the numerical packages, which listing models does not need.
    from models_store.registry.version_tests import get_latest_verdicts

    verdicts = get_latest_verdicts(session, version.id)
    if failed := [name for name in version.units if verdicts.get(name) is False]:
        yield PolicyViolation(
            code="test_failed", message=f"Its latest test of {', '.join(failed)} failed."
        )
    if untested := [name for name in version.units if name not in verdicts]:
        message = (
            f"It has passed no test of {', '.join(untested)}: test it on independent samples. "
            "Inconclusive and voided tests do not count."
        )
        yield PolicyViolation(code="test_required", message=message)


def has_active_policy(session: Session, model: str) -> bool:
    return bool(get_requirements(session, model).get_enabled_names())


def find_violations(
    session: Session, version: Version, promoter: Author | None = None
) -> list[PolicyViolation]:
    """Return the requirements that `version` does not meet. `promoter` counts as an approver."""
    client = promoter.client if promoter else version.client
    requirements = get_requirements(session, version.model)
    violations = list(_find_test_violations(session, version)) if requirements.require_test else []
    approvers = session.scalars(select(Approval.client).where(Approval.version_id == version.id))
    distinct_clients = {
        normalize_client_name(name) for name in (version.client, client, *approvers) if name
    }
    if requirements.require_second_person and len(distinct_clients) < 2:
        message = f"A client other than {client!r} has to approve or promote it."
        violations.append(PolicyViolation(code="second_person_required", message=message))
    return violations


def enforce_policy(
    session: Session, version: Version, promoter: Author, reason: str | None
) -> None:
    """Check a promotion against the policy. A promotion by a second client records its approval.

    Raises:
        ConflictError: If any requirement is not met.
    """
    requirements, violations = (
        get_requirements(session, version.model),
        find_violations(session, version, promoter),
    )
    if requirements.require_reason and not (reason or "").strip():
        violations.append(
            PolicyViolation(code="reason_required", message="Give a reason for the promotion.")
        )
    if violations:
        summary = f"The policy of {version.model!r} blocks version {version.number}."
        raise ConflictError(
            violations[0].code,
            " ".join([summary, *(violation.message for violation in violations)]),
        )
    if requirements.require_second_person and not is_created_by(version, promoter):
        approve_version(session, version, promoter, reason)
