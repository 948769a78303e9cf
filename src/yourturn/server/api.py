"""/api/v1. Each operation's docstring and return type become its OpenAPI description."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Any

import msgspec
from aiohttp import web

from yourturn.core.ticket import Ticket, Work
from yourturn.core.tiers import find_tier
from yourturn.gateway.gateway import Gateway
from yourturn.server.auth import Principal
from yourturn.server.history import History
from yourturn.server.keyring import Keyring
from yourturn.store.drains import DrainStore
from yourturn.types.errors import ConfigError, NotFound, Refused
from yourturn.types.history import HistoryPage, UsageReport
from yourturn.types.keys import Key, KeyRequest, NewKey
from yourturn.types.reasons import Code, Reason
from yourturn.types.status import BackendStatus, Reloaded, Status, TierStatus, UserStatus
from yourturn.types.tickets import Forecast, State, TicketPage, TicketView
from yourturn.types.units import parse_duration

_PAGE, _LARGEST_PAGE = 200, 1000
_ONE_USER_AFTER = 5  # Requests.
_BODY_S = 10.0
_CURSOR = re.compile(r"([0-9]{1,15})-([0-9]{1,18})")


class Api:
    def __init__(
        self,
        gateway: Gateway,
        keyring: Keyring,
        history: History,
        drains: DrainStore,
        reload: Callable[[], Reloaded],
    ) -> None:
        self._gateway, self._keyring, self._history, self._reload = gateway, keyring, history, reload
        self._drains = drains
        self._scheduler, self._register = gateway.scheduler, gateway.dispatcher.register

    async def status(self, request: web.Request, who: Principal) -> Status:
        """Totals, backends and users. Under keys, only an admin sees other users."""
        ledger = self._scheduler.ledger
        backends = [watch.status() for watch in self._gateway.watches.values()]
        warnings = [
            f"The metrics of {backend.url} are stale, so its window is learned from our own requests."
            for backend in backends
            if backend.metrics == "stale"
        ]
        warnings += [
            f"{url} has send_priority, and {watch.adapter.name} is not known to take one. Set priority_order."
            for url, watch in self._gateway.watches.items()
            if watch.ready and watch.settings.send_priority and watch.priority(0, 1) is None
        ]
        rules, now = self._scheduler.rules, self._gateway.dispatcher.now()
        if who.open_mode and len(ledger.users) == 1:
            ((user, tally),) = ledger.users.items()
            if tally.requests + tally.waiting + tally.running >= _ONE_USER_AFTER:
                warnings.append(
                    f"All traffic looks like one user ({user}), so there are no turns to take. "
                    "Give each person a base URL with /u/NAME in it, an X-User header, or a key."
                )
        return Status(
            waiting=ledger.waiting,
            running=ledger.running,
            backends=backends,
            users=[
                UserStatus(
                    user,
                    tally.waiting,
                    tally.running,
                    tally.tokens_in,
                    tally.tokens_out,
                    self._scheduler.credits.left(user, rules, now),
                )
                for user, tally in ledger.users.items()
                if who.admin or who.open_mode or user == who.user
            ],
            tiers=[
                TierStatus(tier, ledger.tiers[tier].waiting, ledger.tiers[tier].running)
                for tier in rules.tiers
            ],
            schedules=self._gateway.schedules,
            policy=rules.policy,
            auth="open" if who.open_mode else "keys",
            eta_coverage=self._scheduler.eta_coverage(),
            warnings=warnings,
        )

    async def forecast(self, request: web.Request, who: Principal) -> Forecast:
        """The position and wait that a new request from this caller would get."""
        user, end_user = who.sender.identify()
        work = Work(model=request.query.get("model") or None, streams=True)
        ticket = Ticket("", user, work, end_user)
        if tier := request.query.get("tier") or request.headers.get("X-Queue-Tier"):
            try:
                ticket.asked_tier = find_tier(tier, self._scheduler.rules)
            except ValueError as error:
                raise Refused(Code.BAD_REQUEST, f"Bad tier: {error}.") from None
        return self._scheduler.preview(ticket, self._gateway.dispatcher.now())

    async def tickets(self, request: web.Request, who: Principal) -> TicketPage:
        """Open tickets in order of arrival. `state` picks one state or `all`, and `name` is a glob."""
        state, user, name = (request.query.get(key) for key in ("state", "user", "name"))
        if state and state not in ("all", *State):
            raise Refused(Code.BAD_REQUEST, f"state must be all or one of {', '.join(State)}.")
        if name and not (who.has_key or who.is_peer):
            raise Refused(
                Code.UNAUTHORIZED, "Searching by name needs a key. Without one, give the name as the ID."
            )
        limit = _page_size(request, _PAGE)

        def wanted(ticket: Ticket) -> bool:
            if not (who.owns(ticket) or (who.open_mode and not name)):
                return False
            in_state = state in ("all", ticket.state) if state else not ticket.ended
            named = not name or (ticket.name is not None and fnmatchcase(ticket.name, name))
            return in_state and named and (not user or user == ticket.user)

        found: list[Ticket] = []
        for ticket in filter(wanted, self._register.after(_number(request, "after", 0))):
            found.append(ticket)
            if len(found) > limit:
                break
        views = [await self._register.view(ticket, with_id=who.owns(ticket)) for ticket in found[:limit]]
        return TicketPage(views, str(found[limit - 1].seq) if len(found) > limit else None)

    async def ticket(self, request: web.Request, who: Principal) -> TicketView:
        """One ticket, by its id or by the X-Request-Id that this user gave it."""
        return await self._register.view(self._find(request, who))

    async def cancel(self, request: web.Request, who: Principal) -> TicketView:
        """End a ticket that waits or runs. One that has already ended stays as it is."""
        ticket = self._find(request, who)
        self._gateway.dispatcher.settle(
            ticket, State.CANCELLED, Reason(Code.CANCELLED, "The request was cancelled.")
        )
        return await self._register.view(ticket)

    async def boost(self, request: web.Request, who: Principal) -> TicketView:
        """Spend one of its user's burst credits to move a waiting ticket up a tier."""
        ticket = self._find(request, who)
        self._gateway.dispatcher.boost(ticket)
        return await self._register.view(ticket)

    async def drain(self, request: web.Request, who: Principal) -> BackendStatus:
        """Send a backend nothing more, until it is resumed. What it is running finishes. For admins."""
        return await self._set_drained(request, who, True)

    async def resume(self, request: web.Request, who: Principal) -> BackendStatus:
        """Put a drained or stalled backend back to work. For admins."""
        return await self._set_drained(request, who, False)

    async def usage(self, request: web.Request, who: Principal) -> UsageReport:
        """Use per user and team, by whole hours, over 7d by default. Under keys, only an admin sees all."""
        user = None if who.admin or who.open_mode else who.sender.account
        return await self._history.usage(_since_ms(request.query.get("since") or "7d"), user)

    async def export(self, request: web.Request, who: Principal) -> HistoryPage:
        """Ended requests in order of arrival. For admins; under keys, anyone else gets their own."""
        if who.open_mode:
            who.require_admin()
        if after := request.query.get("after"):
            if not (cursor := _CURSOR.fullmatch(after)):
                raise Refused(Code.BAD_REQUEST, "after must be the `next` of the page before.")
            start = (int(cursor[1]), int(cursor[2]))
        else:
            since = request.query.get("since")
            start = (_since_ms(since) if since else 0, 0)
            await self._history.flush()
        limit = _page_size(request, _LARGEST_PAGE)
        return await self._history.page(start, limit, None if who.admin else who.sender.account)

    async def keys(self, request: web.Request, who: Principal) -> list[Key]:
        """Every key, without its secret. For admins."""
        who.require_admin()
        return self._keyring.all()

    async def add_key(self, request: web.Request, who: Principal) -> NewKey:
        """Make a key. Its secret is in this reply only. For admins."""
        who.require_admin()
        try:
            wanted = msgspec.json.decode(await asyncio.wait_for(request.read(), _BODY_S), type=KeyRequest)
        except (ValueError, RecursionError) as error:
            raise Refused(Code.BAD_REQUEST, f"The body is not a request for a key: {error}.") from None
        except TimeoutError:
            raise Refused(Code.UPLOAD_STALLED, "The upload stalled.") from None
        return await self._keyring.add(wanted)

    async def revoke_key(self, request: web.Request, who: Principal) -> Key:
        """Revoke a key, from the next request on. For admins."""
        who.require_admin()
        return await self._keyring.revoke(request.match_info["id"])

    async def reload(self, request: web.Request, who: Principal) -> Reloaded:
        """Read the settings file again. A bad one leaves the old settings in force. For admins."""
        who.require_admin()
        try:
            return self._reload()
        except ConfigError as error:
            raise Refused(Code.BAD_REQUEST, f"{error} (The old settings stay in force.)") from None

    async def _set_drained(self, request: web.Request, who: Principal, drained: bool) -> BackendStatus:
        who.require_admin()
        watch = self._gateway.find_backend(request.query.get("target", ""))
        self._gateway.set_drained(watch.settings.url, drained)
        await asyncio.to_thread(self._drains.save, watch.settings.url, drained)
        return watch.status()

    def _find(self, request: web.Request, who: Principal) -> Ticket:
        wanted = request.match_info["id"]
        ticket = self._register.find(wanted, who.user)
        if ticket is None and who.admin and (named := self._register.named(wanted)):
            ticket, *others = [ticket for ticket in named if not ticket.ended] or named[-1:]
            if others:
                raise Refused(Code.BAD_REQUEST, f"Several users have a ticket named {wanted!r}. Give its id.")
        if ticket is None or not (who.open_mode or who.owns(ticket)):
            raise NotFound(
                Code.NOT_FOUND, f"No ticket {wanted!r} is known to you. Ended ones are not kept long."
            )
        return ticket


def _number(request: web.Request, name: str, default: int) -> int:
    text = request.query.get(name) or str(default)
    if not text.isdecimal() or len(text) > 18:
        raise Refused(Code.BAD_REQUEST, f"{name} must be a whole number.")
    return int(text)


def _page_size(request: web.Request, default: int) -> int:
    return min(max(1, _number(request, "limit", default)), _LARGEST_PAGE)


def _since_ms(text: str) -> int:
    now = time.time()
    try:
        since = now - parse_duration(text)
    except ValueError:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            raise Refused(
                Code.BAD_REQUEST,
                f"since must be a duration like 12h or 7d, or a date like 2025-06-01, not {text[:40]!r}.",
            ) from None
        since = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if since > now:
        raise Refused(Code.BAD_REQUEST, f"since is in the future: {text[:40]!r}. With no offset, it is UTC.")
    return max(0, round(since * 1000))


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    run: Callable[[Api, web.Request, Principal], Awaitable[Any]]
    query: tuple[str, ...] = ()
    body: type | None = None


OPERATIONS = (
    Operation("GET", "/api/v1/status", Api.status),
    Operation("GET", "/api/v1/forecast", Api.forecast, ("model", "tier")),
    Operation("GET", "/api/v1/tickets", Api.tickets, ("state", "user", "name", "limit", "after")),
    Operation("GET", "/api/v1/tickets/{id}", Api.ticket),
    Operation("DELETE", "/api/v1/tickets/{id}", Api.cancel),
    Operation("POST", "/api/v1/tickets/{id}/boost", Api.boost),
    Operation("POST", "/api/v1/drain", Api.drain, ("target",)),
    Operation("POST", "/api/v1/resume", Api.resume, ("target",)),
    Operation("GET", "/api/v1/usage", Api.usage, ("since",)),
    Operation("GET", "/api/v1/export", Api.export, ("since", "limit", "after")),
    Operation("GET", "/api/v1/keys", Api.keys),
    Operation("POST", "/api/v1/keys", Api.add_key, body=KeyRequest),
    Operation("DELETE", "/api/v1/keys/{id}", Api.revoke_key),
    Operation("POST", "/api/v1/reload", Api.reload),
)
