"""Endpoints for a model's release policy, and for approvals."""

from models_store.registry.policies import PolicyRequirements
from service.api.core.app_state import AppStateDep
from service.api.core.auth import CALIBRATE, PREDICT, CallerDep, create_router
from service.api.core.params import ModelName, VersionRef
from service.api.releases import service
from service.api.releases.schemas import ApprovalCreate, PolicyUpdate
from service.api.versions.schemas import VersionResource

router = create_router("/v1/models", "Models")


@router.get("/{name}/policy", openapi_extra=PREDICT)
def get_policy(name: ModelName, state: AppStateDep) -> PolicyRequirements:
    return service.get_policy(state.store, name)


@router.put("/{name}/policy", openapi_extra=CALIBRATE)
def set_policy(
    name: ModelName, body: PolicyUpdate, state: AppStateDep, caller: CallerDep
) -> PolicyRequirements:
    """Replace the policy, creating the model if needed. Only an admin may remove a requirement."""
    return service.set_policy(state, caller, name, body)


@router.post("/{name}/versions/{ref}/approvals", openapi_extra=CALIBRATE)
def approve_version(
    name: ModelName, ref: VersionRef, body: ApprovalCreate, state: AppStateDep, caller: CallerDep
) -> VersionResource:
    """Approve a version as the second person, without promoting it."""
    return service.approve_version(state, caller, name, ref, body.reason)
