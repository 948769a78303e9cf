"""Each API call, described once for both clients."""

from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from yourturn.types.errors import NotFound, Refused, Unreachable
from yourturn.types.history import HistoryPage, JobHistoryPage, UsageReport
from yourturn.types.jobs import GpuStatus, JobRequest
from yourturn.types.keys import Key, KeyRequest, NewKey
from yourturn.types.reasons import Reason
from yourturn.types.status import BackendStatus, Reloaded, Status
from yourturn.types.tickets import Forecast, State, TicketPage, TicketView

T = TypeVar("T")

ENDED = (State.DONE, State.FAILED, State.CANCELLED, State.EXPIRED)


class _Failure(msgspec.Struct):
    error: Reason


@dataclass(frozen=True)
class Call(Generic[T]):
    method: str
    path: str
    returns: type[T]
    query: dict[str, str | None] = field(default_factory=dict)
    body: object = None
    blocks_s: float | None = 0.0  # How long the server may rightly stay silent. None is without end.

    def arguments(self, timeout_s: float) -> dict[str, Any]:
        read_s = None if self.blocks_s is None else timeout_s + self.blocks_s
        return {
            "timeout": httpx.Timeout(timeout_s, read=read_s),
            "method": self.method,
            "url": f"/api/v1{self.path}",
            "params": {name: value for name, value in self.query.items() if value is not None},
            "json": msgspec.to_builtins(self.body),
        }

    def result(self, response: httpx.Response) -> T:
        try:
            if response.is_success:
                return msgspec.json.decode(response.content, type=self.returns)
            reason = msgspec.json.decode(response.content, type=_Failure).error
        except msgspec.DecodeError:
            message = (
                f"{response.url} answered {response.status_code}, and not as yourturn does. Check the URL."
            )
            raise Unreachable(message) from None
        retry_after = response.headers.get("Retry-After", "")
        kind = NotFound if response.status_code == 404 else Refused
        raise kind(reason.code, reason.message, int(retry_after) if retry_after.isdecimal() else None)


def _segment(text: str) -> str:
    return quote(text, safe="", errors="replace").replace(".", "%2E") or "%20"


def status() -> Call[Status]:
    return Call("GET", "/status", Status)


def forecast(model: str | None, tier: str | None) -> Call[Forecast]:
    return Call("GET", "/forecast", Forecast, {"model": model, "tier": tier})


def tickets(limit: int = 1000, **query: str | None) -> Call[TicketPage]:
    return Call("GET", "/tickets", TicketPage, {**query, "limit": str(limit)})


def ticket(ticket_id: str, wait_s: int = 0) -> Call[TicketView]:
    query = {"wait": str(wait_s) if wait_s else None}
    return Call("GET", f"/tickets/{_segment(ticket_id)}", TicketView, query, blocks_s=wait_s)


def submit(request: JobRequest) -> Call[TicketView]:
    return Call("POST", "/jobs", TicketView, body=request)


def log(ticket_id: str, follow: bool, offset: int) -> Call[bytes]:
    query = {"follow": "1" if follow else None, "offset": str(offset)}
    return Call("GET", f"/tickets/{_segment(ticket_id)}/log", bytes, query, blocks_s=None if follow else 0)


def lease(ticket_id: str) -> Call[bytes]:
    return Call("GET", f"/tickets/{_segment(ticket_id)}/lease", bytes)


def report_exit(ticket_id: str, code: int) -> Call[object]:
    return Call("POST", f"/tickets/{_segment(ticket_id)}/exit", object, {"code": str(code)})


def cancel(ticket_id: str) -> Call[TicketView]:
    return Call("DELETE", f"/tickets/{_segment(ticket_id)}", TicketView)


def act(verb: str, ticket_id: str) -> Call[TicketView]:
    return Call("POST", f"/tickets/{_segment(ticket_id)}/{verb}", TicketView)


def drain(target: str) -> Call[dict[str, Any]]:
    return Call("POST", "/drain", dict[str, Any], {"target": target})


def resume(target: str) -> Call[dict[str, Any]]:
    return Call("POST", "/resume", dict[str, Any], {"target": target})


def backend_or_card(fields: dict[str, Any]) -> BackendStatus | GpuStatus:
    if "url" in fields:
        return msgspec.convert(fields, BackendStatus)
    return msgspec.convert(fields, GpuStatus)


def usage(since: str) -> Call[UsageReport]:
    return Call("GET", "/usage", UsageReport, {"since": since})


def export(since: str | None, after: str | None) -> Call[HistoryPage]:
    return Call("GET", "/export", HistoryPage, {"since": since, "after": after})


def export_jobs(since: str | None, after: str | None) -> Call[JobHistoryPage]:
    return Call("GET", "/export", JobHistoryPage, {"kind": "jobs", "since": since, "after": after})


def keys() -> Call[list[Key]]:
    return Call("GET", "/keys", list[Key])


def add_key(request: KeyRequest) -> Call[NewKey]:
    return Call("POST", "/keys", NewKey, body=request)


def revoke_key(key_id: str) -> Call[Key]:
    return Call("DELETE", f"/keys/{_segment(key_id)}", Key)


def reload() -> Call[Reloaded]:
    return Call("POST", "/reload", Reloaded)
