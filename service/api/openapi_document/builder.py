"""Completion of the document that FastAPI generates."""

import json
import re
from collections.abc import Iterator
from typing import Any

from pydantic import TypeAdapter

from service.api.core.openapi import REF_TEMPLATE, REGISTERED_MODELS, SPARSE_KEY
from service.api.jobs.schemas import JobResource
from service.api.openapi_document.stored_types import FIELD_TYPES, build_job_union

JsonObject = dict[str, Any]

REF_PREFIX = REF_TEMPLATE.format(model="")
# Pydantic's name for `Page[BatchResource]` is `Page_BatchResource_`.
PAGE_NAME_PATTERN = re.compile(r'(?<=["/])Page_(\w+?)(?:Resource)?_(?=")')


def complete_document(generated: JsonObject) -> JsonObject:
    """Return a copy of FastAPI's document in which every body is typed exactly."""
    document = json.loads(PAGE_NAME_PATTERN.sub(r"\1Page", json.dumps(generated)))
    schemas = document["components"]["schemas"]
    stored_schemas = _add_schemas(schemas)
    operations = [operation for path in document["paths"].values() for operation in path.values()]
    inputs = [(item.get("requestBody"), item.get("parameters")) for item in operations]
    sparse_names = find_referenced_names([inputs, stored_schemas], schemas)
    for name, schema in schemas.items():
        schema["title"] = name
        _declare_required_fields(schema, is_sparse=name in sparse_names)
    for operation in operations:
        for response in operation["responses"].values():
            for media_type, content in response.get("content", {}).items():
                _describe_content(media_type, content)
    used_names = find_referenced_names(operations, schemas)
    document["components"]["schemas"] = {name: schemas[name] for name in sorted(used_names)}
    return document


def find_referenced_names(roots: Any, schemas: JsonObject) -> set[str]:
    """Return the names of the `schemas` that `roots` references, directly or indirectly."""
    names: set[str] = set()
    pending = set(_iterate_references(roots))
    while pending:
        names.add(name := pending.pop())
        pending |= set(_iterate_references(schemas[name])) - names
    return names


def _iterate_references(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if "$ref" in node:
            yield node["$ref"].removeprefix(REF_PREFIX)
        yield from _iterate_references(list(node.values()))
    elif isinstance(node, list | tuple):
        for child in node:
            yield from _iterate_references(child)


def _add_schemas(schemas: JsonObject) -> list[JsonObject]:
    """Add the registered models and the stored types, and return the schemas of stored JSON.

    Raises:
        TypeError: If two models with different fields have one name.
    """
    types: dict[Any, Any] = {**REGISTERED_MODELS, **FIELD_TYPES, JobResource: build_job_union()}
    roots, definitions = TypeAdapter.json_schemas(
        [(key, "validation", TypeAdapter(annotation)) for key, annotation in types.items()],
        ref_template=REF_TEMPLATE,
    )
    for name, schema in definitions["$defs"].items():
        schemas.setdefault(name, schema)
        if schemas[name].get("properties", {}).keys() != schema.get("properties", {}).keys():
            raise TypeError(f"Two models of the API are named {name}. Rename one.")
    stored_schemas = [roots[key, "validation"] for key in (JobResource, *FIELD_TYPES)]
    schemas[JobResource.__name__] = roots[JobResource, "validation"]
    for name, field_name in FIELD_TYPES:
        properties = schemas[name]["properties"]
        description = {k: v for k, v in properties[field_name].items() if k == "description"}
        properties[field_name] = roots[(name, field_name), "validation"] | description
    marked_names = [name for name, schema in schemas.items() if schema.pop(SPARSE_KEY, False)]
    return stored_schemas + [{"$ref": REF_PREFIX + name} for name in marked_names]


def _declare_required_fields(schema: JsonObject, is_sparse: bool) -> None:
    """Require every field, unless the object `is_sparse`: it may omit the fields with defaults.

    Requests and stored JSON are sparse. Defaults move into the descriptions, because generators
    treat a field with `default` as always present.
    """
    if not (properties := schema.get("properties")):
        return
    required_names = schema.pop("required", [])
    for field in properties.values():
        default = field.pop("default", None)
        if is_sparse and "const" not in field and default not in (None, [], {}):
            text = f"{field.get('description', '')} Default: `{json.dumps(default)}`."
            field["description"] = text.lstrip()
    if not is_sparse:
        # A later release may add response fields.
        if schema.get("additionalProperties") is False:
            del schema["additionalProperties"]
        schema["required"] = list(properties)
    # A constant, such as `method`, selects a member of a union.
    elif names := [k for k, v in properties.items() if k in required_names or "const" in v]:
        schema["required"] = names


def _describe_content(media_type: str, content: JsonObject) -> None:
    """Declare a response that is not JSON as an event stream, as text or as binary."""
    if "itemSchema" in content:
        # `itemSchema` is from OpenAPI 3.2, and validators reject it in a 3.1 document.
        content["schema"] = content.pop("itemSchema")
    elif not media_type.endswith("json"):
        is_text = media_type.startswith("text/") or media_type.endswith("xml")
        content["schema"] = {"type": "string"} | ({} if is_text else {"format": "binary"})
