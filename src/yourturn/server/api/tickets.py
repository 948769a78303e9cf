"""What can be done with any one ticket, request or job."""

import asyncio
import time

from aiohttp import web

from yourturn.core.ticket import Ticket
from yourturn.jobs.submission import Entry
from yourturn.server.api import reading
from yourturn.server.api.context import Api
from yourturn.server.auth import Principal
from yourturn.types.errors import NotFound, Refused
from yourturn.types.reasons import Code, Reason
from yourturn.types.tickets import State, TicketView

_LONGEST_WAIT_S = 300
_POLL_S = 0.05


async def ticket(api: Api, request: web.Request, who: Principal) -> TicketView:
    """One ticket, by its id or its user's X-Request-Id. `wait` is how many seconds to await its end."""
    until = time.monotonic() + min(reading.number(request, "wait", 0), _LONGEST_WAIT_S)
    found = await _find(api, request, who)
    while not found.ended and api.jobs.dispatcher.running and (left_s := until - time.monotonic()) > 0:
        if isinstance(found, Ticket):
            await asyncio.sleep(_POLL_S)
        else:
            await api.jobs.dispatcher.news(found.submission, left_s)
    return await _view(api, found)


async def cancel(api: Api, request: web.Request, who: Principal) -> TicketView:
    """End a ticket, or a whole array. A job that runs gets its grace. What has ended stays as it is."""
    found = await _find(api, request, who)
    if isinstance(found, Ticket):
        reason = Reason(Code.CANCELLED, "The request was cancelled.")
        api.gateway.dispatcher.settle(found, State.CANCELLED, reason)
    else:
        await api.jobs.desk.cancel(found)
    return await _view(api, found)


async def boost(api: Api, request: web.Request, who: Principal) -> TicketView:
    """Spend one of its user's burst credits to move a waiting ticket up a tier."""
    found = await _find(api, request, who)
    if isinstance(found, Ticket):
        api.gateway.dispatcher.boost(found)
    else:
        await api.jobs.desk.boost(found)
    return await _view(api, found)


async def _view(api: Api, found: Ticket | Entry) -> TicketView:
    if isinstance(found, Ticket):
        return await api.gateway.dispatcher.register.view(found)
    return await api.jobs.views.ticket(found)


async def _find(api: Api, request: web.Request, who: Principal) -> Ticket | Entry:
    """A job that is someone else's looks the same as one that is not there."""
    wanted, register = request.match_info["id"], api.gateway.dispatcher.register
    if (whose := who.whose_jobs) and (entry := await api.jobs.book.find(wanted, whose)):
        return entry
    ticket = register.find(wanted, who.user)
    if ticket is None and who.admin and (named := register.named(wanted)):
        ticket, *others = [ticket for ticket in named if not ticket.ended] or named[-1:]
        if others:
            raise Refused(Code.BAD_REQUEST, f"Several users have a ticket named {wanted!r}. Give its id.")
    if ticket is None or not (who.open_mode or who.owns(ticket)):
        raise NotFound(
            Code.NOT_FOUND, f"No ticket {wanted[:200]!r} is known to you. See `yourturn ls --all`."
        )
    return ticket
