"""The OpenAPI description of /api/v1, made from its operations."""

import inspect
from functools import cache
from importlib.metadata import version
from types import UnionType
from typing import Any, get_args, get_type_hints

import msgspec

from yourturn.server.api import OPERATIONS, Operation
from yourturn.server.api.jobs import JSON_LINES
from yourturn.types.reasons import Reason
from yourturn.types.tickets import LeaseUpdate


class Failure(msgspec.Struct):
    """The body of every refusal."""

    error: Reason


@cache
def openapi() -> dict[str, Any]:
    kinds = [
        Failure,
        *(kind for operation in OPERATIONS for kind in _returns(operation)),
        *(operation.body for operation in OPERATIONS if operation.body),
    ]
    references, components = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(kinds, references, strict=True))

    def content(*kinds: Any, media_type: str | None = None) -> dict[str, Any]:
        forms = [schemas[kind] for kind in kinds]
        schema = {"anyOf": forms} if forms[1:] else forms[0] if forms else {}
        return {media_type or "application/json": {"schema": schema}}

    paths: dict[str, dict[str, Any]] = {}
    for operation in OPERATIONS:
        parameters: list[dict[str, Any]] = [
            {"name": name, "in": "query", "schema": {"type": "string"}} for name in operation.query
        ]
        if "{id}" in operation.path:
            parameters.append({"name": "id", "in": "path", "schema": {"type": "string"}, "required": True})
        reply = content(*_returns(operation), media_type=operation.streams)
        paths.setdefault(operation.path, {})[operation.method.lower()] = {
            "operationId": operation.run.__name__,
            "description": inspect.getdoc(operation.run),
            "parameters": parameters,
            "responses": {
                "200": {"description": "Done.", "content": reply},
                **({"201": {"description": "Created.", "content": reply}} if operation.creates else {}),
                "default": {"description": "Refused.", "content": content(Failure)},
            },
        } | (
            {"requestBody": {"required": True, "content": content(operation.body)}} if operation.body else {}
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


def _returns(operation: Operation) -> tuple[Any, ...]:
    if operation.streams:
        return (LeaseUpdate,) if operation.streams == JSON_LINES else ()
    kind = get_type_hints(operation.run)["return"]
    return get_args(kind) if isinstance(kind, UnionType) else (kind,)
