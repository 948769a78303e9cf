"""The scheduler: whose turn it is, on which backend.

A driver reports what happened, then calls `advance`, which returns the tickets that have started or
ended. It also calls `advance` a few times a second while tickets wait, since time alone expires them.
"""

import itertools
import math
from dataclasses import replace

from sortedcontainers import SortedDict, SortedKeyList

from yourturn.core.backend import Backend, Offer
from yourturn.core.explain import why_expired, why_waiting
from yourturn.core.ledger import Ledger
from yourturn.core.line import Line
from yourturn.core.routing import Route, find_route, least_loaded
from yourturn.core.rules import Rules
from yourturn.core.ticket import Ticket, Work
from yourturn.core.window import Load, Window
from yourturn.types.errors import NotFound, Refused
from yourturn.types.reasons import Reason
from yourturn.types.status import BackendState
from yourturn.types.tickets import Forecast, State, Usage

_RETRY_UNKNOWN_S = 5
_OVERLOAD_PAUSE_S = 0.1


class Scheduler:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.backends: dict[str, Backend] = {}
        self.lines: dict[Route, Line] = {}
        self.ledger = Ledger()
        self.open: SortedDict[int, Ticket] = SortedDict()  # Waiting or running, by arrival.
        self._line_of: dict[Ticket, Line] = {}
        self._backend_of: dict[Ticket, Backend] = {}
        self._rota: dict[Line, None] = {}  # Lines with tickets waiting, least recently served first.
        self._deadlines: SortedKeyList[Ticket, tuple[float, int]] = SortedKeyList(
            key=lambda ticket: (ticket.deadline_at, ticket.seq)
        )
        self._changed: list[Ticket] = []
        self._counter = itertools.count(1)
        self._next_sweep_at = 0.0
        self.configure(rules, 0.0)

    # What the operator and the backends report.

    def configure(self, rules: Rules, now: float) -> None:
        """Apply new rules to the tickets that wait. Running ones finish where they are."""
        before, self.rules = self.rules, rules
        known, self.backends = self.backends, {}
        for url, window_rules in rules.backends.items():
            self.backends[url] = known.get(url) or Backend(url, Window(window_rules))
            self.backends[url].window.rules = window_rules
        if rules.policy != before.policy:
            for line in self.lines.values():
                line.use_policy(rules.policy)
        self._reroute(now)

    def backend_up(self, url: str, offer: Offer, now: float) -> None:
        backend = self.backends[url]
        if backend.state is not BackendState.READY:
            backend.window.restarted()
        if backend.state is not BackendState.READY or backend.offer != offer:
            backend.state, backend.offer, backend.detail = BackendState.READY, offer, None
            backend.window.slots = offer.slots
            self._reroute(now)

    def backend_away(self, url: str, state: BackendState, detail: str) -> None:
        self.backends[url].state, self.backends[url].detail = state, detail

    def backend_doubted(self, url: str, doubted: bool) -> None:
        """Send a backend nothing while it is being checked. If it has died, it would fail the whole line."""
        self.backends[url].doubted = doubted

    def backend_load(self, url: str, load: Load, now: float) -> None:
        self.backends[url].window.read(load, now)

    # What happens to tickets.

    def hold_bytes(self, user: str, size: int, so_far: int = 0) -> None:
        """Count more of an upload against the line's bytes, after the `so_far` of it already counted."""
        self.ledger.add_bytes(user, size)
        if excess := self.ledger.excess_bytes(user, so_far + size, self.rules):
            self.release_bytes(user, size)
            raise Refused(excess.code, excess.message, self.retry_after_s())

    def release_bytes(self, user: str, size: int) -> None:
        self.ledger.add_bytes(user, -size)

    def submit(self, ticket: Ticket, now: float) -> None:
        """Take a ticket in. One that would have to wait beyond a bound fails; an unknown model raises."""
        route = self.route(ticket.work)
        ticket.seq, ticket.arrived_at = next(self._counter), now
        asked_s = math.inf if ticket.max_wait_s is None else ticket.max_wait_s
        ticket.deadline_at = now + min(asked_s, self.rules.max_wait_s)
        self.open[ticket.seq] = ticket
        self._enqueue(ticket, route)
        self._dispatch(now)
        if ticket.state is State.WAITING:
            if excess := self.ledger.excess(ticket, self.rules):
                self.settle(ticket, State.FAILED, now, reason=excess)
            else:
                self._line_of[ticket].promise(ticket, now)

    def progress(self, ticket: Ticket, tokens: int, now: float) -> None:
        """Output tokens have come. The first may open the window, so `advance` should follow it."""
        if ticket.state is not State.RUNNING:
            return
        if ticket.work.streams:
            self._backend_of[ticket].window.tokens(ticket, tokens, now)
        if ticket.first_token_at is None:
            ticket.first_token_at = now
        ticket.last_token_at = now
        ticket.tokens_out += tokens
        self._line_of[ticket].streamed(ticket)

    def reader_lags(self, ticket: Ticket) -> None:
        if ticket.state is State.RUNNING:
            ticket.slow_reader = True
            self._backend_of[ticket].window.reader_lags(ticket)

    def requeue(self, ticket: Ticket, now: float, *, overloaded: bool = False) -> None:
        """Put back, at no charge and in its old place, a ticket that the engine never began."""
        if ticket.state is not State.RUNNING:
            return
        backend, route = self._backend_of[ticket], self._line_of[ticket].route
        self._stop(ticket, State.WAITING, None, now)
        ticket.started_at = ticket.backend = None
        if overloaded:
            backend.window.overloaded(ticket, now)
            backend.paused_until = now + _OVERLOAD_PAUSE_S * 2 ** min(ticket.attempts - 1, 4)
        self._enqueue(ticket, route)
        self._refile(ticket, now)

    def settle(
        self,
        ticket: Ticket,
        state: State,
        now: float,
        *,
        reason: Reason | None = None,
        usage: Usage | None = None,
    ) -> None:
        """The one way for a ticket to end. The first call decides, and later ones change nothing."""
        if ticket.ended:
            return
        if ticket.state is State.RUNNING:
            self._stop(ticket, state, usage, now)
        else:
            self._dequeue(ticket).remove(ticket, now)
            self._tidy_rota(self._line_of[ticket])
            ticket.move_to(state)
        ticket.reason, ticket.ended_at = reason, now
        del self.open[ticket.seq], self._line_of[ticket]
        self.ledger.close(ticket, now)
        self._changed.append(ticket)

    def advance(self, now: float) -> list[Ticket]:
        """Expire and start what is due. Returns the tickets that started or ended since the last call."""
        while self._deadlines and (ticket := self._deadlines[0]).deadline_at <= now:
            reason = why_expired(ticket, self._line_of[ticket], self.backends.values())
            self.settle(ticket, State.EXPIRED, now, reason=reason)
        self._dispatch(now)
        if now >= self._next_sweep_at:
            self._sweep(now)
        changed, self._changed = self._changed, []
        return list(dict.fromkeys(changed))

    # Questions.

    def route(self, work: Work) -> Route:
        return find_route(work, self.backends.values(), self.rules.aliases)

    def outlook(self, ticket: Ticket, now: float) -> tuple[Forecast, Reason]:
        """When a waiting ticket should start, and why it has not."""
        line = self._line_of[ticket]
        ahead = line.policy.ahead(ticket)
        return line.forecast(ahead, now), why_waiting(line, ahead, self.backends.values())

    def preview(self, ticket: Ticket, now: float) -> Forecast:
        """The forecast that a ticket would get if it were submitted now."""
        line = self._line(self.route(ticket.work))
        ticket = replace(
            ticket, seq=next(self._counter), shares=self.rules.shares(ticket.user, ticket.end_user)
        )
        line.add(ticket)
        ahead = line.policy.ahead(ticket)
        line.remove(ticket, now)
        if not ahead.tickets and any(backend.admits(ticket, now) for backend in line.route.backends):
            return Forecast(1, 0.0, 0.0)
        return line.forecast(ahead, now)

    def retry_after_s(self, model: str | None = None) -> int:
        """When to come back: once the backlog has cleared, within what stock SDKs obey."""
        backlogs = [line.backlog_s() for line in self.lines.values() if model in (None, line.route.model)]
        known = [seconds for seconds in backlogs if seconds is not None]
        return min(60, max(1, math.ceil(max(known, default=_RETRY_UNKNOWN_S))))

    def eta_coverage(self) -> float | None:
        """The share of recent waits that ended within the `eta_max` given on arrival."""
        held = [held for line in self.lines.values() for held in line.calibration.held]
        return sum(held) / len(held) if held else None

    # The moves between states.

    def _line(self, route: Route) -> Line:
        if route not in self.lines:
            self.lines[route] = Line(route, self.rules.policy)
        return self.lines[route]

    def _enqueue(self, ticket: Ticket, route: Route) -> None:
        ticket.team = self.rules.user(ticket.user).team
        ticket.shares = self.rules.shares(ticket.user, ticket.end_user)
        line = self._line_of[ticket] = self._line(route)
        line.add(ticket)
        self._rota.setdefault(line)
        self._deadlines.add(ticket)
        self.ledger.count(ticket, +1)

    def _dequeue(self, ticket: Ticket) -> Line:
        self._deadlines.remove(ticket)
        self.ledger.count(ticket, -1)
        return self._line_of[ticket]

    def _tidy_rota(self, line: Line) -> None:
        if not line.waiting:
            del self._rota[line]

    def _dispatch(self, now: float) -> None:
        """Lines that share a backend take turns, a request at a time."""
        while turn := self._next_turn(now):
            ticket, backend = turn
            line = self._dequeue(ticket)
            line.start(ticket, now)
            del self._rota[line]
            if line.waiting:
                self._rota[line] = None
            ticket.move_to(State.RUNNING)
            ticket.backend, ticket.started_at = backend.url, now
            ticket.attempts += 1
            backend.last_sent = next(self._counter)
            backend.window.sent(ticket, now)
            self._backend_of[ticket] = backend
            self.ledger.count(ticket, +1)
            self._changed.append(ticket)

    def _next_turn(self, now: float) -> tuple[Ticket, Backend] | None:
        for line in self._rota:
            for ticket in line.candidates(self.ledger.is_newcomer):
                if with_room := [backend for backend in line.route.backends if backend.admits(ticket, now)]:
                    return ticket, least_loaded(with_room)
        return None

    def _stop(self, ticket: Ticket, state: State, usage: Usage | None, now: float) -> None:
        self.ledger.count(ticket, -1)
        ticket.move_to(state)
        self._line_of[ticket].stop(ticket, usage, now)
        self._backend_of.pop(ticket).window.ended(ticket, state is State.DONE, now)

    def _reroute(self, now: float) -> None:
        for ticket in [ticket for ticket in self.open.values() if ticket.state is State.WAITING]:
            self._refile(ticket, now)

    def _refile(self, ticket: Ticket, now: float) -> None:
        """Move a waiting ticket to where the present rules and backends would put it."""
        try:
            route = self.route(ticket.work)
        except NotFound as error:
            self.settle(ticket, State.FAILED, now, reason=error.reason)
            return
        line = self._line_of[ticket]
        if route != line.route or ticket.shares != self.rules.shares(ticket.user, ticket.end_user):
            self._dequeue(ticket).remove(ticket, now)
            self._tidy_rota(line)
            self._enqueue(ticket, route)

    def _sweep(self, now: float) -> None:
        self._next_sweep_at = now + 1
        self.ledger.forget(now)
        for route, line in list(self.lines.items()):
            line.forget(now)
            retired = any(self.backends.get(backend.url) is not backend for backend in route.backends)
            if retired and not line.waiting and not line.running:
                del self.lines[route]
