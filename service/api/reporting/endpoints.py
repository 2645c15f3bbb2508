"""Endpoints that read and replace a model's reporting rules."""

from typing import Annotated

from fastapi import Body, Header, Response

from service.api.core.app_state import AppStateDep
from service.api.core.auth import CALIBRATE, PREDICT, CallerDep, create_router
from service.api.core.params import AuditReasonQuery, ModelName
from service.api.reporting import service
from service.api.reporting.service import Rules

router = create_router("/v1/models", "Models")

EXAMPLE_RULES = {"SOC": {"decimals": 1, "lowest": 0.2, "highest": 12}}


@router.get("/{name}/reporting", openapi_extra=PREDICT)
def get_reporting_rules(name: ModelName, state: AppStateDep, response: Response) -> Rules:
    """Get the rules by property, in the champion's units. `ETag` identifies their revision."""
    rules, response.headers["ETag"] = service.get_rules_with_etag(state.store, name)
    return rules


@router.put("/{name}/reporting", openapi_extra=CALIBRATE)
def set_reporting_rules(
    name: ModelName,
    body: Annotated[Rules, Body(examples=[EXAMPLE_RULES])],
    state: AppStateDep,
    caller: CallerDep,
    response: Response,
    reason: AuditReasonQuery = None,
    if_match: Annotated[
        str, Header(description="The `ETag` of the rules that were edited. 412 if it is stale.")
    ] = "*",
) -> Rules:
    """Replace all rules, for future predictions. Stored results do not change."""
    rules, response.headers["ETag"] = service.set_rules(state, caller, name, body, if_match, reason)
    return rules
