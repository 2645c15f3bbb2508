"""The synchronous prediction endpoint."""

from functools import lru_cache
from urllib.parse import parse_qsl

from fastapi import Request, Response

from service.api.core import openapi
from service.api.core.app_state import get_app_state
from service.api.core.auth import PREDICT, FastPathRoute, create_router, is_multipart
from service.api.core.errors import as_request_errors
from service.api.core.request_body import read_body_chunks
from service.api.core.samples import Instrument, JsonSamples
from service.api.core.uploads import File, Form, parse_form
from service.api.predictions import service
from service.api.predictions.schemas import PredictParams, PredictResponse
from soilcal.formats.scans import ReadOptions

router = create_router("/v1/models", "Predict", FastPathRoute)


# Not in schemas.py, which subprocesses import: `Form` would make them import FastAPI.
class PredictForm(Form, ReadOptions):
    file: list[File]
    instrument: Instrument = None


@lru_cache(maxsize=1000)
def _parse_params(name: str, query: bytes) -> PredictParams:
    """Validate the parameters. Cached, since validation costs as much as a prediction."""
    query_params = dict(parse_qsl(query.decode(errors="replace"), keep_blank_values=True))
    with as_request_errors(lambda field: "path" if field == "name" else "query"):
        return PredictParams.model_validate(query_params | {"name": name})


@router.post(
    "/{name}/predict",
    response_model=PredictResponse,
    openapi_extra=PREDICT
    | openapi.describe_parameters(PredictParams, path_parameter="name")
    | openapi.describe_body(json=JsonSamples, form=PredictForm),
)
async def predict_spectra(request: Request) -> Response:
    """Return one result per spectrum, in input order."""
    state, caller = get_app_state(request), request.scope["caller"]
    params = _parse_params(request.path_params["name"], request.scope["query_string"])
    if is_multipart(request):
        async with parse_form(request, PredictForm) as form:
            params = params.model_copy(update={"instrument": form.instrument or params.instrument})
            options = ReadOptions(**form.model_dump(include=set(ReadOptions.model_fields)))
            content = await service.predict_files(state, caller, params, form.file, options)
    else:
        chunks = await read_body_chunks(request)
        with as_request_errors():
            content = await service.predict_json(state, caller, params, chunks)
    return Response(content, media_type="application/json")
