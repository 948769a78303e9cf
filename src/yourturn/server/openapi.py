"""The OpenAPI description of /api/v1, made from its operations."""

from functools import cache
from importlib.metadata import version
from typing import Any, get_type_hints

import msgspec

from yourturn.server.api import OPERATIONS, Operation
from yourturn.types.reasons import Reason


class Failure(msgspec.Struct):
    """The body of every refusal."""

    error: Reason


@cache
def openapi() -> dict[str, Any]:
    kinds = [
        Failure,
        *map(_returns, OPERATIONS),
        *(operation.body for operation in OPERATIONS if operation.body),
    ]
    references, components = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    content = {
        kind: {"application/json": {"schema": schema}} for kind, schema in zip(kinds, references, strict=True)
    }
    paths: dict[str, dict[str, Any]] = {}
    for operation in OPERATIONS:
        parameters: list[dict[str, Any]] = [
            {"name": name, "in": "query", "schema": {"type": "string"}} for name in operation.query
        ]
        if "{id}" in operation.path:
            parameters.append({"name": "id", "in": "path", "schema": {"type": "string"}, "required": True})
        paths.setdefault(operation.path, {})[operation.method.lower()] = {
            "operationId": operation.run.__name__,
            "description": operation.run.__doc__,
            "parameters": parameters,
            "responses": {
                "200": {"description": "Done.", "content": content[_returns(operation)]},
                "default": {"description": "Refused.", "content": content[Failure]},
            },
        } | (
            {"requestBody": {"required": True, "content": content[operation.body]}} if operation.body else {}
        )
    return {
        "openapi": "3.1.0",
        "info": {"title": "yourturn", "version": version("yourturn")},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"key": []}, {}],
    }


def _returns(operation: Operation) -> Any:
    return get_type_hints(operation.run)["return"]
