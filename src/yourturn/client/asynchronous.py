"""The client for asyncio."""

import warnings
from collections.abc import AsyncIterator, Callable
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


class AsyncClient:
    """`Client`, with every call awaited."""

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        state_dir: str | Path | None = None,
        timeout: float = 30.0,
    ) -> None:
        self._endpoint = endpoint = locate(url, key, state_dir)
        transport = httpx.AsyncHTTPTransport(uds=endpoint.socket, verify=endpoint.url.startswith("https"))
        self._http = httpx.AsyncClient(
            base_url=endpoint.url, headers=endpoint.headers, timeout=timeout, transport=transport
        )

    async def status(self) -> Status:
        return await self._make(calls.status())

    async def forecast(self, model: str | None = None, *, tier: str | None = None) -> Forecast:
        return await self._make(calls.forecast(model, tier))

    async def tickets(
        self, *, state: str | None = None, user: str | None = None, name: str | None = None
    ) -> AsyncIterator[TicketView]:
        after = None
        while True:
            page = await self._make(calls.tickets(state, user, name, after))
            for ticket in page.tickets:
                yield ticket
            if not (after := page.next):
                return

    async def ticket(self, ticket_id: str) -> TicketView:
        return await self._make(calls.ticket(ticket_id))

    async def cancel(self, ticket_id: str) -> TicketView:
        return await self._make(calls.cancel(ticket_id))

    async def boost(self, ticket_id: str) -> TicketView:
        return await self._make(calls.boost(ticket_id))

    async def drain(self, target: str) -> BackendStatus:
        return await self._make(calls.drain(target))

    async def resume(self, target: str) -> BackendStatus:
        return await self._make(calls.resume(target))

    async def usage(self, since: str = "7d") -> UsageReport:
        return await self._make(calls.usage(since))

    async def export(
        self, since: str | None = None, *, on_warning: Callable[[str], object] = warnings.warn
    ) -> AsyncIterator[HistoryRow]:
        after, told = None, list[str]()
        while True:
            page = await self._make(calls.export(since, after))
            for warning in page.warnings:
                if warning not in told:
                    on_warning(warning)
            for row in page.rows:
                yield row
            after, told = page.next, page.warnings
            if not after:
                return

    async def keys(self) -> list[Key]:
        return await self._make(calls.keys())

    async def add_key(self, user: str, *, admin: bool = False, proxy: bool = False) -> NewKey:
        return await self._make(calls.add_key(user, admin, proxy))

    async def revoke_key(self, key_id: str) -> Key:
        return await self._make(calls.revoke_key(key_id))

    async def reload(self) -> Reloaded:
        return await self._make(calls.reload())

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _make(self, call: calls.Call[T]) -> T:
        try:
            return call.result(await self._http.request(**call.arguments()))
        except httpx.TransportError as error:
            raise self._endpoint.unreachable(error) from error
