"""The blocking client."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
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


class Client:
    """Speaks to a server at `url` or `YOURTURN_URL`, or else through the socket in its state folder.

    Calls raise `Refused` (`NotFound` for a 404) when the server declines, and `Unreachable` without one.
    `wait` and `logs(follow=True)` first tell `on_outage`, and give the server `patience` seconds to return.
    """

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
        transport = httpx.HTTPTransport(uds=endpoint.socket, verify=endpoint.url.startswith("https"))
        self._http = httpx.Client(base_url=endpoint.url, headers=endpoint.headers, transport=transport)

    def status(self) -> Status:
        return self._make(calls.status())

    def forecast(self, model: str | None = None, *, tier: str | None = None) -> Forecast:
        """The position and wait that a new request from this caller would get."""
        return self._make(calls.forecast(model, tier))

    def tickets(
        self,
        *,
        state: str | None = None,
        user: str | None = None,
        name: str | None = None,
        kind: str | None = None,
    ) -> Iterator[TicketView]:
        """Open tickets, oldest first. `state` picks one state or `all`, `kind` is request or job.

        `name` is a glob.
        """
        after = None
        while True:
            page = self._make(calls.tickets(state=state, user=user, name=name, kind=kind, after=after))
            yield from page.tickets
            if not (after := page.next):
                return

    def line(
        self,
        limit: int = 50,
        *,
        state: str | None = None,
        user: str | None = None,
        name: str | None = None,
        kind: str | None = None,
    ) -> TicketPage:
        """The first of those tickets in turn order, running ones first, and their `total`."""
        return self._make(calls.tickets(limit, order="turn", state=state, user=user, name=name, kind=kind))

    def ticket(self, ticket_id: str) -> TicketView:
        """One ticket, by its id or by the X-Request-Id that this caller gave it."""
        return self._make(calls.ticket(ticket_id))

    def submit(self, command: Sequence[str | Path], **options: Unpack[JobOptions]) -> TicketView:
        """Queue a command, to run in this process's folder and environment. It is stored on return."""
        return self._make(calls.submit(job_request(command, options)))

    def wait(self, ticket_id: str, *, timeout: float | None = None) -> TicketView:
        """The ticket once it has ended, however it did. Raises `TimeoutError` after `timeout` seconds."""
        outage, deadline = Outage(self._patience_s, self._on_outage), Deadline(ticket_id, timeout)
        while True:
            try:
                ticket = self._make(calls.ticket(ticket_id, deadline.next_s()))
                if ticket.state in calls.ENDED:
                    return ticket
                outage.end()
            except YourturnError as error:
                time.sleep(outage.pause_s(error))  # noqa: TID251 - an absent server sends no event.
            deadline.check()

    def logs(self, ticket_id: str, *, follow: bool = False) -> Iterator[bytes]:
        """A job's output so far, in pieces. With `follow` it goes on until the job has ended."""
        outage, offset = Outage(self._patience_s if follow else 0, self._on_outage if follow else None), 0
        while True:
            try:
                # A server that stops also ends the stream, so only one opened after the job's end is whole.
                last = not follow or self.ticket(ticket_id).state in calls.ENDED
                outage.end()
                for piece in self._stream(calls.log(ticket_id, not last, offset)):
                    offset += len(piece)
                    yield piece
                if last:
                    return
            except YourturnError as error:
                time.sleep(outage.pause_s(error))  # noqa: TID251

    def hold(self, ticket_id: str) -> TicketView:
        """Keep a waiting job from starting, until it is released."""
        return self._make(calls.act("hold", ticket_id))

    def release(self, ticket_id: str) -> TicketView:
        return self._make(calls.act("release", ticket_id))

    def retry(self, ticket_id: str) -> TicketView:
        """Queue a job that has ended again, under the same id."""
        return self._make(calls.act("retry", ticket_id))

    def cancel(self, ticket_id: str) -> TicketView:
        """End a ticket that waits or runs. One that has already ended is returned as it is."""
        return self._make(calls.cancel(ticket_id))

    def boost(self, ticket_id: str) -> TicketView:
        """Spend one of its user's burst credits to move a waiting ticket up a tier."""
        return self._make(calls.act("boost", ticket_id))

    def drain(self, target: str) -> BackendStatus | GpuStatus:
        """Give a card (by index or UUID) or a backend (by its URL, or a part of it) no more work."""
        return calls.backend_or_card(self._make(calls.drain(target)))

    def resume(self, target: str) -> BackendStatus | GpuStatus:
        return calls.backend_or_card(self._make(calls.resume(target)))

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

    def export_jobs(self, since: str | None = None) -> Iterator[JobHistoryRow]:
        """Ended jobs in order of submission, a page at a time."""
        after = None
        while True:
            page = self._make(calls.export_jobs(since, after))
            yield from page.rows
            if not (after := page.next):
                return

    def keys(self) -> list[Key]:
        return self._make(calls.keys())

    def add_key(
        self, user: str, *, admin: bool = False, proxy: bool = False, unix_user: str | None = None
    ) -> NewKey:
        return self._make(calls.add_key(KeyRequest(user, admin, proxy, unix_user)))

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
            return call.result(self._http.request(**call.arguments(self._timeout_s)))
        except httpx.TransportError as error:
            raise self._endpoint.unreachable(error) from error

    def _stream(self, call: calls.Call[bytes]) -> Iterator[bytes]:
        try:
            with self._http.stream(**call.arguments(self._timeout_s)) as response:
                if not response.is_success:
                    response.read()
                    call.result(response)
                yield from response.iter_bytes()
        except httpx.TransportError as error:
            raise self._endpoint.unreachable(error) from error
