"""The blocking client."""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self, TypeVar

import httpx

from yourturn.client import calls
from yourturn.client.locate import locate
from yourturn.types.history import HistoryRow, UsageReport
from yourturn.types.keys import Key, NewKey
from yourturn.types.status import BackendStatus, Reloaded, Status
from yourturn.types.tickets import Forecast, TicketView

T = TypeVar("T")


class Client:
    """Speaks to a server at `url` or `YOURTURN_URL`, or else through the socket in its state folder.

    Calls raise `Refused` (`NotFound` for a 404) when the server declines, and `Unreachable` without one.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        state_dir: str | Path | None = None,
        timeout: float = 30.0,
    ) -> None:
        self._endpoint = endpoint = locate(url, key, state_dir)
        transport = httpx.HTTPTransport(uds=endpoint.socket, verify=endpoint.url.startswith("https"))
        self._http = httpx.Client(
            base_url=endpoint.url, headers=endpoint.headers, timeout=timeout, transport=transport
        )

    def status(self) -> Status:
        return self._make(calls.status())

    def forecast(self, model: str | None = None, *, tier: str | None = None) -> Forecast:
        """The position and wait that a new request from this caller would get."""
        return self._make(calls.forecast(model, tier))

    def tickets(
        self, *, state: str | None = None, user: str | None = None, name: str | None = None
    ) -> Iterator[TicketView]:
        """Open tickets, oldest first. `state` picks one state or `all`, and `name` is a glob."""
        after = None
        while True:
            page = self._make(calls.tickets(state, user, name, after))
            yield from page.tickets
            if not (after := page.next):
                return

    def ticket(self, ticket_id: str) -> TicketView:
        """One ticket, by its id or by the X-Request-Id that this caller gave it."""
        return self._make(calls.ticket(ticket_id))

    def cancel(self, ticket_id: str) -> TicketView:
        """End a ticket that waits or runs. One that has already ended is returned as it is."""
        return self._make(calls.cancel(ticket_id))

    def boost(self, ticket_id: str) -> TicketView:
        """Spend one of its user's burst credits to move a waiting ticket up a tier."""
        return self._make(calls.boost(ticket_id))

    def drain(self, target: str) -> BackendStatus:
        """Send a backend nothing more. `target` is its URL, or a part that no other backend has."""
        return self._make(calls.drain(target))

    def resume(self, target: str) -> BackendStatus:
        return self._make(calls.resume(target))

    def usage(self, since: str = "7d") -> UsageReport:
        """Use per user and team. `since` is a duration or a date, and is rounded down to the hour."""
        return self._make(calls.usage(since))

    def export(
        self, since: str | None = None, *, on_warning: Callable[[str], object] = warnings.warn
    ) -> Iterator[HistoryRow]:
        """Ended requests in order of arrival, a page at a time. `on_warning` is told if some are missing."""
        after, told = None, list[str]()
        while True:
            page = self._make(calls.export(since, after))
            for warning in page.warnings:
                if warning not in told:
                    on_warning(warning)
            yield from page.rows
            after, told = page.next, page.warnings
            if not after:
                return

    def keys(self) -> list[Key]:
        return self._make(calls.keys())

    def add_key(self, user: str, *, admin: bool = False, proxy: bool = False) -> NewKey:
        return self._make(calls.add_key(user, admin, proxy))

    def revoke_key(self, key_id: str) -> Key:
        return self._make(calls.revoke_key(key_id))

    def reload(self) -> Reloaded:
        return self._make(calls.reload())

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _make(self, call: calls.Call[T]) -> T:
        try:
            return call.result(self._http.request(**call.arguments()))
        except httpx.TransportError as error:
            raise self._endpoint.unreachable(error) from error
