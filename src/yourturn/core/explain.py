"""Why a ticket waits, in words. Other users are counted here, never named."""

from collections.abc import Collection

from yourturn.core.backend import Backend
from yourturn.core.ledger import Ledger, at_limit
from yourturn.core.line import Line
from yourturn.core.policies import Ahead
from yourturn.core.ticket import Ticket
from yourturn.types.reasons import Code, Reason
from yourturn.types.status import BackendState
from yourturn.types.tickets import State
from yourturn.types.units import show_duration

_GUARDS = {
    Code.TOKEN_GAP: "Running streams are as slow as max_token_gap allows",
    Code.KV_PRESSURE: "The engine's KV cache is as full as max_kv_usage allows",
}


def why_waiting(
    ticket: Ticket, line: Line, ahead: Ahead, ledger: Ledger, every_backend: Collection[Backend], now: float
) -> Reason:
    if not (backends := line.serving(now)):
        return _why_unserved(line, every_backend, now)
    windows = [backend.window for backend in backends]
    running = sum(window.in_flight for window in windows)
    others = ahead.tickets - ahead.own
    place = f"{ahead.tickets} ahead of this one" if ahead.tickets else "this one is next"
    if held := _why_held(ticket, line, backends, ledger, now):
        return Reason(held.code, f"{held.message}; {place}.")
    if guard := next(filter(None, (window.guard() for window in windows)), None):
        return Reason(guard, f"{_GUARDS[guard]}, with {running} running; {place}.")
    full = f"The engine is full, with {running} running; {place}"
    if 2 * ahead.higher > ahead.tickets:
        return Reason(Code.HIGHER_TIER, f"{full}, {ahead.higher} of them in tiers above {ticket.standing}.")
    if ahead.own > others:
        advice = "Cancel some of them to start this one sooner."
        return Reason(Code.OWN_BACKLOG, f"{full}, {ahead.own} of them your own. {advice}")
    if others:
        return Reason(Code.OTHERS_AHEAD, f"{full}. Another replica would shorten the wait.")
    return Reason(Code.ENGINE_BUSY, f"{full}, and starts as soon as there is room.")


def why_merging() -> Reason:
    return Reason(Code.MERGING, "It is held, for merge.max_delay at most, so that others can run with it.")


def why_expired(ticket: Ticket, line: Line, every_backend: Collection[Backend], now: float) -> Reason:
    waited = f"Not started within {show_duration(ticket.allowed_s)}"
    if line.serving(now):
        return Reason(Code.EXPIRED, f"{waited}, as there was no room for it. {_later(ticket)}")
    return Reason(Code.NO_BACKEND, f"{waited}. {_why_unserved(line, every_backend, now).message}")


def why_too_late(ticket: Ticket, wait_s: float) -> Reason:
    allowed, wait = show_duration(ticket.allowed_s), show_duration(wait_s)
    message = f"This cannot start within {allowed}: the work ahead will take {wait} or more."
    return Reason(Code.DEADLINE, f"{message} {_later(ticket)}")


def why_shed(ticket: Ticket, full: Reason) -> Reason:
    message = f"This was the newest request of the heaviest user in tier {ticket.tier}, so it gave way."
    return Reason(Code.SHED, f"{full.message} {message} Send it again later.")


def why_recalled(ticket: Ticket) -> Reason:
    return Reason(Code.ENGINE_FAILED, f"The engine at {ticket.backend} stalled part-way through the reply.")


def _later(ticket: Ticket) -> str:
    setting = "" if ticket.has_deadline else f", {'durable' if ticket.durable else 'requests'}.max_wait"
    return f"Try again later, or allow a longer wait (X-Queue-Max-Wait{setting})."


def _why_held(
    ticket: Ticket, line: Line, backends: list[Backend], ledger: Ledger, now: float
) -> Reason | None:
    """What keeps this ticket back even where there is room."""
    rules, first = line.rules, backends[0]
    if limit := ledger.at_running_limit(ticket, rules):
        return Reason(Code.RUNNING_LIMIT, at_limit(*limit, State.RUNNING))
    if all(backend.must_swap(ticket.model) for backend in backends):
        spell = show_duration(first.window.rules.swap_after_s or 0.0)
        message = f"The engine holds one model at a time. {first.model} may keep it for {spell} (swap_after)"
        return Reason(Code.MODEL_SWAP, f"{message}, and what runs then must finish")
    bars = [backend.partition.bars(ticket.group, rules) for backend in backends]
    if all(bars) and Code.LANE_FULL in bars:
        share = rules.lanes[ticket.lane or ""].share
        return Reason(Code.LANE_FULL, f"The {ticket.lane} lane has all of its {share:.0%} of the engine")
    if all(bars) and any(backend.window.in_flight < (backend.window.capacity or 0) for backend in backends):
        tiers = " and ".join(
            tier for tier in rules.reserves if rules.levels[tier] > rules.levels[ticket.tier]
        )
        return Reason(Code.RESERVED, f"The room that is left is reserved for {tiers}")
    if ticket.spare and all(backend.window.spare.holds(now) for backend in backends):
        message = f"Tier {ticket.standing} runs on spare capacity, and more of it would slow others' streams"
        return Reason(Code.SPARE_ONLY, message)
    return None


def _why_unserved(line: Line, every_backend: Collection[Backend], now: float) -> Reason:
    absent = [backend for backend in line.route.backends or every_backend if not backend.in_service(now)]
    absent = [backend for backend in absent if line.route.backends or not backend.engine]
    if (notice := line.notice) and not any(b.condition(now) is BackendState.STALLED for b in absent):
        return notice.reason
    for backend in absent:
        if backend.condition(now) is BackendState.LOADING:
            return Reason(Code.BACKEND_LOADING, f"The engine at {backend.url} is still loading.")
        if backend.condition(now) is BackendState.STALLED:
            rest = show_duration(backend.health.resting_until - now)
            message = f"The engine at {backend.url} stopped producing output. It is tried again in {rest}."
            return Reason(Code.BACKEND_STALLED, message)
    if drained := next((backend for backend in absent if backend.drained), None):
        message = (
            f"The engine at {drained.url} is drained. An admin can bring it back with `yourturn resume`."
        )
        return Reason(Code.BACKEND_DRAINED, message)
    causes = "; ".join(f"{backend.url}: {backend.detail or 'no answer yet'}" for backend in absent[:3])
    return Reason(Code.BACKEND_DOWN, f"No backend for this model is up ({causes}). Start its engine.")
