"""The OpenAPI document as a client generator reads it."""

import re
from pathlib import Path

import pytest

from service.api.openapi_document.builder import find_referenced_names
from worker.jobs.handlers import JOB_HANDLERS

# Generated clients use these ids as function names. Add lines, but never change one.
OPERATION_IDS_PATH = Path(__file__).with_name("operation_ids.txt")
FREE_FORM_FIELDS = {
    "AuditEntryResource.before",
    "AuditEntryResource.after",
    "MethodEntry.parameters",
}


@pytest.fixture(scope="module")
def document(admin):
    return admin.get("/openapi.json")


@pytest.fixture(scope="module")
def schemas(document):
    return document["components"]["schemas"]


@pytest.fixture(scope="module")
def operations(document):
    return {
        f"{method.upper()} {path}": operation
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    }


def is_typed(schema):
    """Return whether `schema` gives every value a type. References are checked separately."""
    if not isinstance(schema, dict):
        return False
    if alternatives := schema.get("anyOf") or schema.get("oneOf"):
        return all(map(is_typed, alternatives))
    match schema.get("type"):
        case "array":
            return all(map(is_typed, schema.get("prefixItems") or [schema.get("items")]))
        case "object" if "properties" in schema:
            return all(map(is_typed, schema["properties"].values()))
        case "object":
            values = schema.get("patternProperties", {}).values()
            return all(map(is_typed, values or [schema.get("additionalProperties")]))
    return bool(schema.keys() & {"type", "$ref", "enum"})


@pytest.mark.parametrize(
    "schema",
    [
        None,
        {},
        {"type": "object", "additionalProperties": True},
        {"type": "array", "items": {}},
        {"anyOf": [{"type": "object"}, {"type": "null"}]},
    ],
)
def test_untyped_schema_is_detected(schema):
    assert not is_typed(schema)


def test_every_response_has_a_typed_schema(operations):
    untyped = [
        f"{label} {media_type}"
        for label, operation in operations.items()
        for status, response in operation["responses"].items()
        if status not in ("204", "304")
        for media_type, content in response.get("content", {"no content": {}}).items()
        if not is_typed(content.get("schema"))
    ]
    assert untyped == []


def test_every_response_field_is_typed(operations, schemas):
    responses = [operation["responses"] for operation in operations.values()]
    untyped = {
        f"{name}.{field_name}"
        for name in find_referenced_names(responses, schemas)
        for field_name, field in schemas[name].get("properties", {"": schemas[name]}).items()
        if not is_typed(field)
    }
    assert untyped == FREE_FORM_FIELDS


def test_operation_ids_are_pinned(operations):
    lines = [f"{operation['operationId']} {label}" for label, operation in operations.items()]
    assert sorted(lines) == OPERATION_IDS_PATH.read_text().splitlines()


def test_operation_ids_are_unique(operations):
    assert len({operation["operationId"] for operation in operations.values()}) == len(operations)


def test_schema_names_are_plain_identifiers(schemas):
    assert [name for name in schemas if not re.fullmatch(r"[A-Z][A-Za-z0-9]*", name)] == []


def test_references_resolve(admin, schemas):
    text = admin.request("GET", "/openapi.json").text
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', text)) == schemas.keys()


def test_every_route_with_a_role_declares_the_bearer_scheme(document, operations):
    assert document["components"]["securitySchemes"]["key"]["scheme"] == "bearer"
    for label, operation in operations.items():
        assert (operation.get("security") == [{"key": []}]) == ("x-role" in operation), label


def test_no_field_has_the_default_keyword_that_generators_treat_as_required(schemas):
    fields = [
        field for schema in schemas.values() for field in schema.get("properties", {}).values()
    ]
    assert [field for field in fields if "default" in field] == []


def test_request_field_with_a_default_is_optional_and_states_it(schemas):
    request = schemas["BatchRequest"]
    assert "coverage" not in request["required"]
    assert request["properties"]["coverage"]["description"].endswith("Default: `0.9`.")


def test_method_requires_only_its_discriminator(schemas):
    assert schemas["Plsr"]["required"] == ["method"]


@pytest.mark.parametrize("name", ["Prediction", "Result", "BatchResource", "Problem"])
def test_response_requires_its_fields_with_defaults(schemas, name):
    assert schemas[name]["required"] == list(schemas[name]["properties"])


def test_job_is_a_union_of_every_kind(schemas):
    assert schemas["JobResource"]["discriminator"]["mapping"].keys() == JOB_HANDLERS.keys()


@pytest.mark.parametrize(
    ("label", "media_type"),
    [
        ("GET /v1/maps/{map_id}/raster", "image/tiff"),
        ("GET /v1/maps/{map_id}/zones", "application/zip"),
        ("GET /v1/models/{name}/versions/{ref}/export", "application/octet-stream"),
    ],
)
def test_download_is_binary(operations, label, media_type):
    content = operations[label]["responses"]["200"]["content"][media_type]
    assert content["schema"] == {"type": "string", "format": "binary"}


def test_upload_is_binary(schemas):
    assert schemas["BatchForm"]["properties"]["file"]["items"]["format"] == "binary"


def test_command_prints_the_served_document(soilcal, document):
    assert soilcal("openapi").json == document
