"""Telling a waiting event stream where it stands, which also keeps proxies from cutting it."""

import asyncio
from contextlib import suppress

from yourturn.core.ticket import Ticket
from yourturn.gateway.caller import Caller, ReaderStalled
from yourturn.gateway.dispatcher import Dispatcher
from yourturn.gateway.open_webui import StatusLine
from yourturn.types.tickets import Forecast, State

# Sending 200 gives up status codes and the SDKs' retries, so unless asked we hold it back this long.
GRACE_S = 10.0
_EVERY_S = 1.0
_AT_LEAST_EVERY_S = 15.0
_PER_SECOND = 500  # In all: a long line hears less often.


async def keep_posted(
    ticket: Ticket, caller: Caller, dispatcher: Dispatcher, status: StatusLine | None, *, asked: bool
) -> None:
    """Runs until it is cancelled, which is when the engine has something to say."""
    if not asked or ticket.state is State.RUNNING:
        await asyncio.sleep(_EVERY_S if asked or status else GRACE_S)
    with suppress(ConnectionError, ReaderStalled):
        while not ticket.ended:
            if ticket.state is State.WAITING:
                forecast = dispatcher.register.forecast(ticket)
                await caller.comment(_describe(forecast))
                if status:
                    await caller.write(status.show(forecast, dispatcher.now()))
            elif asked or caller.opened:
                await caller.comment("started")
                if status:
                    await caller.write(status.hide())
            crowd_s = dispatcher.scheduler.ledger.waiting / _PER_SECOND
            await asyncio.sleep(min(_AT_LEAST_EVERY_S, max(_EVERY_S, crowd_s)))


def _describe(forecast: Forecast | None) -> str:
    if forecast is None:
        return "waiting"
    if forecast.eta_s is None or forecast.eta_max_s is None:
        return f"queue position={forecast.position} eta=null eta_max=null"
    return f"queue position={forecast.position} eta={forecast.eta_s:.1f} eta_max={forecast.eta_max_s:.1f}"
