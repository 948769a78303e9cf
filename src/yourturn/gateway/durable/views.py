"""Durable tickets as the API shows them, in the line or still behind it in the store."""

from typing import NamedTuple

from msgspec.structs import replace

from yourturn.core.backlog import Queue, Rivals
from yourturn.gateway.durable.queue import DurableQueue
from yourturn.gateway.durable.records import key_of, outcome_of, ticket_of
from yourturn.gateway.register import describe
from yourturn.store.durable import Stored
from yourturn.types.reasons import Code, Reason
from yourturn.types.tickets import Forecast, State, TicketView

_FRESH_S = 1.0
_MARGIN = 1.4  # On the part of a wait that is spent in the store, which no calibration has seen.


class _Tail(NamedTuple):
    """The last of a queue that is in the line."""

    turn: int
    outlook: tuple[Forecast, Reason] | None
    turn_s: float | None
    rivals: Rivals


class Views:
    def __init__(self, durable: DurableQueue) -> None:
        self._durable, self._scheduler = durable, durable.gateway.scheduler
        self._register = durable.gateway.dispatcher.register
        self._tails: dict[Queue, _Tail] = {}
        self._stale_at = 0.0

    async def ticket(self, row: Stored, *, with_id: bool = True) -> TicketView:
        """It may wait a moment for time to forecast in."""
        if not row.outcome:
            await self._register.time_to_forecast()
        view = self.at_once(row)
        return view if with_id else replace(view, id=None, name=None)

    def at_once(self, row: Stored) -> TicketView:
        if outcome := outcome_of(row):
            return outcome
        now, held = self._durable.now(), self._durable.hand.held.get(row.number)
        ticket = held.ticket if held else ticket_of(row, self._scheduler.rules)
        if ticket.ended:  # Nobody is told so until the store has it.
            state = State.WAITING if ticket.started_at is None else State.RUNNING
            return replace(describe(ticket, now), state=state, reason=None, usage=None)
        queue = self._durable.backlog.queues.get(key_of(row.queue))
        if ticket.state is State.RUNNING or not queue:
            return describe(ticket, now)
        tail = self._tail(queue, now)
        if held and (outlook := self._register.outlook(ticket)):
            forecast, reason = _behind(outlook[0], tail.rivals.before(0), tail.turn_s), outlook[1]
            return describe(ticket, now, forecast, reason, self._scheduler.score(ticket, now))
        own = min(max(0, row.turn - tail.turn), queue.open)
        front = tail.outlook[0] if tail.outlook else Forecast(max(1, len(queue.front)), None, None)
        forecast = _behind(front, own + tail.rivals.before(own), tail.turn_s)
        if queue.resting:
            return describe(ticket, now, Forecast(forecast.position, None, None), queue.resting)
        return describe(ticket, now, forecast, _why(tail, own))

    def _tail(self, queue: Queue, now: float) -> _Tail:
        if now >= self._stale_at:
            self._tails, self._stale_at = {}, now + _FRESH_S
        tail = self._tails.get(queue)
        if not tail or not tail.outlook:
            last = next((ticket for ticket in reversed(queue.front) if ticket.state is State.WAITING), None)
            tail = self._tails[queue] = _Tail(
                queue.read,
                self._register.outlook(last) if last else None,
                self._scheduler.turn_s(last, now) if last else None,
                tail.rivals if tail else self._durable.backlog.rivals(queue, self._scheduler.rules),
            )
        return tail


def _behind(forecast: Forecast, more: int, turn_s: float | None) -> Forecast:
    if not more:
        return forecast
    if turn_s is None or forecast.eta_s is None or forecast.eta_max_s is None:
        return Forecast(forecast.position + more, None, None)
    eta_s, eta_max_s = forecast.eta_s + more * turn_s, forecast.eta_max_s + _MARGIN * more * turn_s
    return Forecast(forecast.position + more, round(eta_s, 1), round(eta_max_s, 1))


def _why(tail: _Tail, own: int) -> Reason:
    if not tail.outlook:
        return Reason(Code.OTHERS_AHEAD, "It is stored, and joins the line as its turn comes near.")
    reason = tail.outlook[1]
    code = Code.OWN_BACKLOG if reason.code in (Code.ENGINE_BUSY, Code.OTHERS_AHEAD) else reason.code
    message = f"It is {own:,} behind another of your requests, of which this holds: {reason.message}"
    return Reason(code, message) if own else reason
