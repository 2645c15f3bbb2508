"""OpenAPI declarations for the bodies and parameters that endpoints handle themselves."""

from typing import Any

from pydantic import BaseModel

from service.api.core import errors
from service.api.core.auth import MULTIPART
from service.api.core.downloads import DOWNLOAD_FORMATS

REF_TEMPLATE = "#/components/schemas/{model}"
# In a schema: the object is returned as it was stored, and may omit the fields with defaults.
SPARSE_KEY = "x-sparse"
# The models that FastAPI does not see, by name. Their schemas are generated with the document.
REGISTERED_MODELS: dict[str, type[BaseModel]] = {}


def _register_schema(model: type[BaseModel]) -> dict[str, Any]:
    if REGISTERED_MODELS.setdefault(model.__name__, model) is not model:
        raise TypeError(f"Two models of the API are named {model.__name__}. Rename one.")
    return {"schema": {"$ref": REF_TEMPLATE.format(model=model.__name__)}}


def describe_body(
    *, json: type[BaseModel] | None = None, form: type[BaseModel] | None = None
) -> dict[str, Any]:
    """Return `openapi_extra` for a body. Declaring `form` also applies the upload size limit."""
    models = {"application/json": json, MULTIPART: form}
    content = {media_type: _register_schema(model) for media_type, model in models.items() if model}
    return {
        "requestBody": {"required": True, "content": content},
        "x-takes-spectra": bool(json and "wavelengths" in json.model_fields),
    }


def describe_parameters(model: type[BaseModel], path_parameter: str) -> dict[str, Any]:
    """Return `openapi_extra` for `model`'s fields: query parameters, except `path_parameter`."""
    declarations = []
    for name, schema in model.model_json_schema()["properties"].items():
        location = {"in": "path", "required": True} if name == path_parameter else {"in": "query"}
        description = schema.get("description", "")
        declarations.append({"name": name, "description": description, "schema": schema} | location)
    return {"parameters": declarations}


def describe_json_downloads(**models: type[BaseModel]) -> dict[str, Any]:
    """Return `openapi_extra` for a streamed response, with a model for `json` or `geojson`."""
    content = {DOWNLOAD_FORMATS[name][0]: _register_schema(model) for name, model in models.items()}
    return {"responses": {"200": {"content": content}}}


def describe_file_response(media_type: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {media_type: {"schema": {"type": "string"}}}}}


def describe_problem_responses() -> dict[int | str, dict[str, Any]]:
    content = {errors.MEDIA_TYPE: _register_schema(errors.Problem)}
    return {
        status: {"description": "An RFC 9457 problem document", "content": content}
        for status in ("4XX", "5XX")
    }
