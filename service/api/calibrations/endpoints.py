"""Endpoints that submit calibrations and list the methods that a recipe can use."""

from fastapi import Response

from service.api.calibrations.schemas import CalibrationRequest
from service.api.core.auth import CALIBRATE, PREDICT, create_router
from service.api.core.idempotency import IdempotencyDep
from service.api.jobs.schemas import JobResource, set_job_location
from service.api.jobs.service import submit_job
from soilcal.recipes.catalogue import Catalogue, build_catalogue
from worker.jobs.calibration import CalibrationHandler

router = create_router("/v1", "Calibrate")


@router.post("/calibrations", status_code=202, openapi_extra=CALIBRATE)
async def submit_calibration(
    body: CalibrationRequest, response: Response, idempotency: IdempotencyDep
) -> JobResource:
    """Fit and validate a new version of a model. The job's result is `{model, version}`."""
    return set_job_location(response, await submit_job(idempotency, CalibrationHandler, body))


@router.get("/methods", openapi_extra=PREDICT)
def list_methods() -> Catalogue:
    """List every method and preset, with its parameters."""
    return build_catalogue()
