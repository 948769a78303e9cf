"""Each API call, described once for both clients."""

from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from yourturn.types.errors import NotFound, Refused, Unreachable
from yourturn.types.history import HistoryPage, UsageReport
from yourturn.types.keys import Key, KeyRequest, NewKey
from yourturn.types.reasons import Reason
from yourturn.types.status import BackendStatus, Reloaded, Status
from yourturn.types.tickets import Forecast, TicketPage, TicketView

T = TypeVar("T")


class _Failure(msgspec.Struct):
    error: Reason


@dataclass(frozen=True)
class Call(Generic[T]):
    method: str
    path: str
    returns: type[T]
    query: dict[str, str | None] = field(default_factory=dict)
    body: object = None

    def arguments(self) -> dict[str, Any]:
        return {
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


def tickets(state: str | None, user: str | None, name: str | None, after: str | None) -> Call[TicketPage]:
    return Call("GET", "/tickets", TicketPage, {"state": state, "user": user, "name": name, "after": after})


def ticket(ticket_id: str) -> Call[TicketView]:
    return Call("GET", f"/tickets/{_segment(ticket_id)}", TicketView)


def cancel(ticket_id: str) -> Call[TicketView]:
    return Call("DELETE", f"/tickets/{_segment(ticket_id)}", TicketView)


def boost(ticket_id: str) -> Call[TicketView]:
    return Call("POST", f"/tickets/{_segment(ticket_id)}/boost", TicketView)


def drain(target: str) -> Call[BackendStatus]:
    return Call("POST", "/drain", BackendStatus, {"target": target})


def resume(target: str) -> Call[BackendStatus]:
    return Call("POST", "/resume", BackendStatus, {"target": target})


def usage(since: str) -> Call[UsageReport]:
    return Call("GET", "/usage", UsageReport, {"since": since})


def export(since: str | None, after: str | None) -> Call[HistoryPage]:
    return Call("GET", "/export", HistoryPage, {"since": since, "after": after})


def keys() -> Call[list[Key]]:
    return Call("GET", "/keys", list[Key])


def add_key(user: str, admin: bool, proxy: bool) -> Call[NewKey]:
    return Call("POST", "/keys", NewKey, body=KeyRequest(user, admin, proxy))


def revoke_key(key_id: str) -> Call[Key]:
    return Call("DELETE", f"/keys/{_segment(key_id)}", Key)


def reload() -> Call[Reloaded]:
    return Call("POST", "/reload", Reloaded)
