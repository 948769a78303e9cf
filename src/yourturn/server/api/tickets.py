"""What can be done with any one ticket, request or job."""

import asyncio
import time

from aiohttp import web

from yourturn.core.ticket import Ticket
from yourturn.gateway.wishes import LONGEST_WAIT_S, preferred_wait_s
from yourturn.jobs.submission import Entry
from yourturn.server.api import reading
from yourturn.server.api.context import Api
from yourturn.server.auth import Principal
from yourturn.store.durable import Stored
from yourturn.types.errors import NotFound, Refused
from yourturn.types.names import printable
from yourturn.types.reasons import Code, Reason
from yourturn.types.tickets import State, TicketView

_POLL_S = 0.05


async def ticket(api: Api, request: web.Request, who: Principal) -> TicketView:
    """One ticket, by its id or its user's X-Request-Id. `wait` is how many seconds to await its end."""
    wait_s = _wait_s(request)
    until, found = time.monotonic() + wait_s, await _find(api, request, who)
    if isinstance(found, Stored):
        return await _view(api, await api.durable.wait(found, wait_s))
    while not found.ended and api.jobs.dispatcher.running and (left_s := until - time.monotonic()) > 0:
        if isinstance(found, Ticket):
            await asyncio.sleep(_POLL_S)
        else:
            await api.jobs.dispatcher.news(found.submission, left_s)
    return await _view(api, found)


async def result(api: Api, request: web.Request, who: Principal) -> web.Response:
    """The engine's reply to a durable request, or 202 and the ticket until there is one.

    `wait`, or the header `Prefer: wait=N`, is how many seconds to await it.
    """
    row = await _find_durable(api, request, who)
    return await api.durable.result(await api.durable.wait(row, _wait_s(request)))


async def delete_result(api: Api, request: web.Request, who: Principal) -> TicketView:
    """Forget a durable request that has ended, which frees its part of the quota."""
    await api.durable.delete(row := await _find_durable(api, request, who))
    return await _view(api, row)


async def cancel(api: Api, request: web.Request, who: Principal) -> TicketView:
    """End a ticket, or a whole array. A job that runs gets its grace. What has ended stays as it is."""
    found = await _find(api, request, who)
    if isinstance(found, Ticket):
        reason = Reason(Code.CANCELLED, "The request was cancelled.")
        api.gateway.dispatcher.settle(found, State.CANCELLED, reason)
    elif isinstance(found, Stored):
        found = await api.durable.cancel(found)
    else:
        await api.jobs.desk.cancel(found)
    return await _view(api, found)


async def boost(api: Api, request: web.Request, who: Principal) -> TicketView:
    """Spend one of its user's burst credits to move a waiting ticket up a tier."""
    found = await _find(api, request, who)
    if isinstance(found, Ticket):
        api.gateway.dispatcher.boost(found)
    elif isinstance(found, Stored):
        api.durable.boost(found)
    else:
        await api.jobs.desk.boost(found)
    return await _view(api, found)


def _wait_s(request: web.Request) -> int:
    return min(reading.number(request, "wait", preferred_wait_s(request.headers)), LONGEST_WAIT_S)


async def _find_durable(api: Api, request: web.Request, who: Principal) -> Stored:
    if not isinstance(found := await _find(api, request, who), Stored):
        raise NotFound(
            Code.NOT_FOUND, "Only a request sent with `Prefer: respond-async` has a stored result."
        )
    return found


async def _view(api: Api, found: Ticket | Stored | Entry) -> TicketView:
    if isinstance(found, Stored):
        return await api.durable.views.ticket(found)
    if isinstance(found, Ticket):
        return await api.gateway.dispatcher.register.view(found)
    return await api.jobs.views.ticket(found)


async def _find(api: Api, request: web.Request, who: Principal) -> Ticket | Stored | Entry:
    """A job that is someone else's looks the same as one that is not there."""
    wanted, register = request.match_info["id"], api.gateway.dispatcher.register
    if (whose := who.whose_jobs) and (entry := await api.jobs.book.find(wanted, whose)):
        return entry
    ticket = register.find(wanted, who.user)
    if ticket is None or (ticket.ended and ticket.id != wanted):
        row = await api.durable.find(printable(wanted), who.user)
        if (
            row
            and (who.open_mode or who.owns_stored(row))
            and not (ticket and ticket.arrived_at > row.arrived_at)
        ):
            return row
    if ticket is None and who.admin and (named := register.named(wanted)):
        ticket, *others = [ticket for ticket in named if not ticket.ended] or named[-1:]
        if others:
            raise Refused(Code.BAD_REQUEST, f"Several users have a ticket named {wanted!r}. Give its id.")
    if ticket is None or not (who.open_mode or who.owns(ticket)):
        raise NotFound(
            Code.NOT_FOUND, f"No ticket {wanted[:200]!r} is known to you. See `yourturn ls --all`."
        )
    return ticket
