"""Strict validation of responses against the OpenAPI document."""

from copy import deepcopy

import jsonschema_rs
from starlette.routing import compile_path


class ResponseValidator:
    """A validator that also rejects response fields that the document does not declare."""

    def __init__(self, document):
        self._document, self._validators = deepcopy(document), {}
        for schema in self._document["components"]["schemas"].values():
            if "properties" in schema:
                schema.setdefault("additionalProperties", False)
        self._patterns = {path: compile_path(path)[0] for path in document["paths"]}

    def find_errors(self, response):
        """Return the messages of the violations in an httpx `response`."""
        method, url_path = response.request.method.lower(), response.request.url.path
        path = next(
            path
            for path, pattern in self._patterns.items()
            if pattern.match(url_path) and method in self._document["paths"][path]
        )
        status = str(response.status_code)
        status = status if response.is_success else f"{status[0]}XX"
        media_type = response.headers["Content-Type"].partition(";")[0]
        content = self._document["paths"][path][method]["responses"][status]["content"]
        if media_type not in content:
            return [f"{url_path}: {media_type} is not declared"]
        if not media_type.endswith("json"):
            return []
        schema = content[media_type]["schema"]
        if (key := str(schema)) not in self._validators:
            root = schema | {"components": self._document["components"]}
            self._validators[key] = jsonschema_rs.Draft202012Validator(root)
        return [
            f"{url_path} at {error.instance_path}: {error.message[-300:]}"
            for error in self._validators[key].iter_errors(response.json())
        ]
