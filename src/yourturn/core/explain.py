"""Why a ticket waits, in words. Other users are counted here, never named."""

from collections.abc import Collection

from yourturn.core.backend import Backend
from yourturn.core.line import Line
from yourturn.core.policies import Ahead
from yourturn.core.ticket import Ticket
from yourturn.types.reasons import Code, Reason
from yourturn.types.status import BackendState
from yourturn.types.units import show_duration

_GUARDS = {
    Code.TOKEN_GAP: "Running streams are as slow as max_token_gap allows",
    Code.KV_PRESSURE: "The engine's KV cache is as full as max_kv_usage allows",
}


def why_waiting(line: Line, ahead: Ahead, every_backend: Collection[Backend]) -> Reason:
    if not line.served:
        return _why_unserved(line, every_backend)
    windows = [backend.window for backend in line.route.backends if backend.state is BackendState.READY]
    running = sum(window.in_flight for window in windows)
    others = ahead.tickets - ahead.own
    place = f"{ahead.tickets} ahead of this one" if ahead.tickets else "this one is next"
    if guard := next(filter(None, (window.guard() for window in windows)), None):
        return Reason(guard, f"{_GUARDS[guard]}, with {running} running; {place}.")
    full = f"The engine is full, with {running} running; {place}"
    if ahead.own > others:
        advice = "Cancel some of them to start this one sooner."
        return Reason(Code.OWN_BACKLOG, f"{full}, {ahead.own} of them your own. {advice}")
    if others:
        return Reason(Code.OTHERS_AHEAD, f"{full}. Another replica would shorten the wait.")
    return Reason(Code.ENGINE_BUSY, f"{full}, and starts as soon as there is room.")


def why_expired(ticket: Ticket, line: Line, every_backend: Collection[Backend]) -> Reason:
    waited = f"Not started within {show_duration(ticket.deadline_at - ticket.arrived_at)}"
    if line.served:
        advice = "Try again later, or allow a longer wait (X-Queue-Max-Wait, requests.max_wait)."
        return Reason(Code.EXPIRED, f"{waited}, as the engine stayed full. {advice}")
    return Reason(Code.NO_BACKEND, f"{waited}. {_why_unserved(line, every_backend).message}")


def _why_unserved(line: Line, every_backend: Collection[Backend]) -> Reason:
    absent = [b for b in line.route.backends or every_backend if b.state is not BackendState.READY]
    for backend in absent:
        if backend.state is BackendState.LOADING:
            return Reason(Code.BACKEND_LOADING, f"The engine at {backend.url} is still loading.")
    causes = "; ".join(f"{backend.url}: {backend.detail or 'no answer yet'}" for backend in absent[:3])
    return Reason(Code.BACKEND_DOWN, f"No backend for this model is up ({causes}). Start its engine.")
