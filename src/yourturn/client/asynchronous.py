"""The client for asyncio."""

import asyncio
import warnings
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path
from typing import Self, TypeVar, Unpack

import httpx

from yourturn.client import calls
from yourturn.client.locate import locate
from yourturn.client.outage import PATIENCE_S, Deadline, Outage
from yourturn.client.submission import JobOptions, job_request
from yourturn.types.errors import Unreachable, YourturnError
from yourturn.types.history import HistoryRow, JobHistoryRow, UsageReport
from yourturn.types.jobs import GpuStatus
from yourturn.types.keys import Key, KeyRequest, NewKey
from yourturn.types.status import BackendStatus, Reloaded, Status
from yourturn.types.tickets import Forecast, TicketPage, TicketView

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
        patience: float = PATIENCE_S,
        on_outage: Callable[[Unreachable], object] | None = None,
    ) -> None:
        self._timeout_s, self._patience_s, self._on_outage = timeout, patience, on_outage
        self._endpoint = endpoint = locate(url, key, state_dir)
        transport = httpx.AsyncHTTPTransport(uds=endpoint.socket, verify=endpoint.url.startswith("https"))
        self._http = httpx.AsyncClient(base_url=endpoint.url, headers=endpoint.headers, transport=transport)

    async def status(self) -> Status:
        return await self._make(calls.status())

    async def forecast(self, model: str | None = None, *, tier: str | None = None) -> Forecast:
        return await self._make(calls.forecast(model, tier))

    async def tickets(
        self,
        *,
        state: str | None = None,
        user: str | None = None,
        name: str | None = None,
        kind: str | None = None,
    ) -> AsyncIterator[TicketView]:
        after = None
        while True:
            page = await self._make(calls.tickets(state=state, user=user, name=name, kind=kind, after=after))
            for ticket in page.tickets:
                yield ticket
            if not (after := page.next):
                return

    async def line(
        self,
        limit: int = 50,
        *,
        state: str | None = None,
        user: str | None = None,
        name: str | None = None,
        kind: str | None = None,
    ) -> TicketPage:
        return await self._make(
            calls.tickets(limit, order="turn", state=state, user=user, name=name, kind=kind)
        )

    async def ticket(self, ticket_id: str) -> TicketView:
        return await self._make(calls.ticket(ticket_id))

    async def submit(self, command: Sequence[str | Path], **options: Unpack[JobOptions]) -> TicketView:
        return await self._make(calls.submit(job_request(command, options)))

    async def wait(self, ticket_id: str, *, timeout: float | None = None) -> TicketView:
        outage, deadline = Outage(self._patience_s, self._on_outage), Deadline(ticket_id, timeout)
        while True:
            try:
                ticket = await self._make(calls.ticket(ticket_id, deadline.next_s()))
                if ticket.state in calls.ENDED:
                    return ticket
                outage.end()
            except YourturnError as error:
                await asyncio.sleep(outage.pause_s(error))
            deadline.check()

    async def logs(self, ticket_id: str, *, follow: bool = False) -> AsyncIterator[bytes]:
        outage, offset = Outage(self._patience_s if follow else 0, self._on_outage if follow else None), 0
        while True:
            try:
                last = not follow or (await self.ticket(ticket_id)).state in calls.ENDED
                outage.end()
                async for piece in self._stream(calls.log(ticket_id, not last, offset)):
                    offset += len(piece)
                    yield piece
                if last:
                    return
            except YourturnError as error:
                await asyncio.sleep(outage.pause_s(error))

    async def hold(self, ticket_id: str) -> TicketView:
        return await self._make(calls.act("hold", ticket_id))

    async def release(self, ticket_id: str) -> TicketView:
        return await self._make(calls.act("release", ticket_id))

    async def retry(self, ticket_id: str) -> TicketView:
        return await self._make(calls.act("retry", ticket_id))

    async def cancel(self, ticket_id: str) -> TicketView:
        return await self._make(calls.cancel(ticket_id))

    async def boost(self, ticket_id: str) -> TicketView:
        return await self._make(calls.act("boost", ticket_id))

    async def drain(self, target: str) -> BackendStatus | GpuStatus:
        return calls.backend_or_card(await self._make(calls.drain(target)))

    async def resume(self, target: str) -> BackendStatus | GpuStatus:
        return calls.backend_or_card(await self._make(calls.resume(target)))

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

    async def export_jobs(self, since: str | None = None) -> AsyncIterator[JobHistoryRow]:
        after = None
        while True:
            page = await self._make(calls.export_jobs(since, after))
            for row in page.rows:
                yield row
            if not (after := page.next):
                return

    async def keys(self) -> list[Key]:
        return await self._make(calls.keys())

    async def add_key(
        self, user: str, *, admin: bool = False, proxy: bool = False, unix_user: str | None = None
    ) -> NewKey:
        return await self._make(calls.add_key(KeyRequest(user, admin, proxy, unix_user)))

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
            return call.result(await self._http.request(**call.arguments(self._timeout_s)))
        except httpx.TransportError as error:
            raise self._endpoint.unreachable(error) from error

    async def _stream(self, call: calls.Call[bytes]) -> AsyncIterator[bytes]:
        try:
            async with self._http.stream(**call.arguments(self._timeout_s)) as response:
                if not response.is_success:
                    await response.aread()
                    call.result(response)
                async for piece in response.aiter_bytes():
                    yield piece
        except httpx.TransportError as error:
            raise self._endpoint.unreachable(error) from error
