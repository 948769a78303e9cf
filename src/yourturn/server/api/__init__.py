"""/api/v1. Each operation's docstring and return type become its OpenAPI description."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from yourturn.server.api import admin, history, jobs, listing, status, tickets
from yourturn.server.api.context import Api
from yourturn.server.auth import Principal
from yourturn.types.jobs import JobRequest
from yourturn.types.keys import KeyRequest


@dataclass(frozen=True)
class Operation:
    """One that `streams` writes a response of that media type itself."""

    method: str
    path: str
    run: Callable[[Api, web.Request, Principal], Awaitable[Any]]
    query: tuple[str, ...] = ()
    body: type | None = None
    streams: str | None = None
    creates: bool = False  # It answers 201, unless what it returns has no id.


_LIST = ("kind", "state", "user", "name", "array", "order", "limit", "after")

OPERATIONS = (
    Operation("GET", "/api/v1/status", status.status),
    Operation("GET", "/api/v1/forecast", status.forecast, ("model", "tier")),
    Operation("POST", "/api/v1/jobs", jobs.submit, body=JobRequest, creates=True),
    Operation("GET", "/api/v1/tickets", listing.tickets, _LIST),
    Operation("GET", "/api/v1/tickets/{id}", tickets.ticket, ("wait",)),
    Operation("DELETE", "/api/v1/tickets/{id}", tickets.cancel),
    Operation("GET", "/api/v1/tickets/{id}/result", tickets.result, ("wait",), streams="*/*"),
    Operation("DELETE", "/api/v1/tickets/{id}/result", tickets.delete_result),
    Operation("POST", "/api/v1/tickets/{id}/boost", tickets.boost),
    Operation("POST", "/api/v1/tickets/{id}/hold", jobs.hold),
    Operation("POST", "/api/v1/tickets/{id}/release", jobs.release),
    Operation("POST", "/api/v1/tickets/{id}/retry", jobs.retry),
    Operation("GET", "/api/v1/tickets/{id}/log", jobs.log, ("follow", "offset"), streams=jobs.BYTES),
    Operation("GET", "/api/v1/tickets/{id}/lease", jobs.lease, streams=jobs.JSON_LINES),
    Operation("POST", "/api/v1/tickets/{id}/exit", jobs.report_exit, ("code",)),
    Operation("POST", "/api/v1/drain", admin.drain, ("target",)),
    Operation("POST", "/api/v1/resume", admin.resume, ("target",)),
    Operation("GET", "/api/v1/usage", history.usage, ("since",)),
    Operation("GET", "/api/v1/export", history.export, ("kind", "since", "limit", "after")),
    Operation("GET", "/api/v1/keys", admin.keys),
    Operation("POST", "/api/v1/keys", admin.add_key, body=KeyRequest),
    Operation("DELETE", "/api/v1/keys/{id}", admin.revoke_key),
    Operation("POST", "/api/v1/reload", admin.reload),
)
