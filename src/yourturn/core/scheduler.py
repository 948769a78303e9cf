"""The scheduler: the life of every ticket, from admission to settlement.

A driver reports what happened, then calls `advance`, which returns the tickets that have started, ended
or been recalled. It also calls `advance` a few times a second while any ticket is open, since time
alone expires and promotes them, and at `wake_at`. `now` is in seconds; burst credits last across restarts if
it is Unix time.
"""

from contextlib import suppress

from yourturn.core.aborts import is_abortable, to_abort
from yourturn.core.admission import Admission
from yourturn.core.backend import Backend, Offer
from yourturn.core.credits import Credits
from yourturn.core.explain import why_expired, why_recalled
from yourturn.core.fleet.slots import prepare_slots, share_offer
from yourturn.core.line import Line
from yourturn.core.merge.bundle import Bundle
from yourturn.core.merge.faults import Fault
from yourturn.core.prospect import promise
from yourturn.core.rates import Rates
from yourturn.core.replicas import remember
from yourturn.core.routing import Router
from yourturn.core.rules import Rules
from yourturn.core.stalls import Stalls
from yourturn.core.ticket import Ticket
from yourturn.core.tiers import set_deadline
from yourturn.core.view import SchedulerView
from yourturn.core.window import Load
from yourturn.types.errors import NotFound, Refused
from yourturn.types.reasons import Reason
from yourturn.types.status import BackendState
from yourturn.types.tickets import State, Usage

_OVERLOAD_PAUSE_S = 0.1
_NOTE_EVERY_S = 0.1  # A stream's tokens reach the window and the shares in lots, which costs less.


class Scheduler(SchedulerView):
    def __init__(self, rules: Rules) -> None:
        super().__init__(rules)
        self.credits = Credits()
        self._rota = self._lobby.rota
        self._admission = Admission(self._lobby, self.ledger, self._fail)
        self._rates = Rates()
        self._backend_of: dict[Ticket, Backend] = {}
        self._changed: dict[Ticket, None] = {}
        self._next_sweep_at = 0.0
        self.configure(rules, 0.0)

    # What the operator and the backends report.

    def configure(self, rules: Rules, now: float) -> None:
        """Apply new rules to the tickets that wait, which keep their deadlines. Running ones go on."""
        self.rules = rules
        known, self.backends = self.backends, {}
        for url, window_rules in rules.backends.items():
            self.backends[url] = known.get(url) or Backend(url, window_rules)
            window = self.backends[url].window
            window.rules, window.is_divided = window_rules, bool(rules.reserves or rules.lanes)
        for engine in rules.engines.values():
            prepare_slots([self.backends[key] for key in engine.keys], engine)
        self._stalls = Stalls(self.backends.values(), self._line_of)
        self._lobby.configure(rules)
        self._reroute(now)

    def backend_up(self, url: str, offer: Offer, now: float) -> None:
        backend = self.backends[url]
        if backend.engine:
            offer = share_offer([self.backends[key] for key in backend.engine.keys], backend, offer)
        if backend.state is not BackendState.READY:
            backend.came_up()
        if backend.state is not BackendState.READY or backend.offer != offer:
            backend.state, backend.offer, backend.detail = BackendState.READY, offer, None
            backend.window.slots = offer.slots
            self._reroute(now)

    def backend_away(self, url: str, state: BackendState, detail: str) -> None:
        self.backends[url].state, self.backends[url].detail = state, detail

    def backend_doubted(self, url: str, doubted: bool) -> None:
        """Send a backend nothing while it is being checked. If it has died, it would fail the whole line."""
        self.backends[url].doubted = doubted
        self._rota.wake([self.backends[url]])

    def backend_load(self, url: str, load: Load, now: float) -> None:
        self.backends[url].window.read(load, now)
        self._rota.wake([self.backends[url]])

    def backend_drained(self, url: str, drained: bool) -> None:
        """Resuming a backend also ends its rest after a stall."""
        self.backends[url].drained = drained
        self.backends[url].health.resting_until = 0.0
        self._rota.wake([self.backends[url]])

    # What happens to tickets.

    def hold_bytes(self, user: str, size: int, now: float, so_far: int = 0) -> None:
        """Count more of an upload against the line's bytes, after the `so_far` of it already counted."""
        self.ledger.add_bytes(user, size)
        tier = self.rules.user(user).tier
        if excess := self._admission.make_room_for_bytes(user, tier, so_far + size, now):
            self.release_bytes(user, size)
            raise Refused(excess.code, excess.message, self.retry_after_s(now))

    def release_bytes(self, user: str, size: int) -> None:
        self.ledger.add_bytes(user, -size)

    def submit(self, ticket: Ticket, now: float) -> None:
        """Take a ticket in. One that breaks a limit fails. An unknown model raises.

        The only limits on a durable one are rates, and those only above the batch tier.
        """
        route = self.route(ticket.work)
        ticket.seq = next(self._counter)
        if not ticket.durable:
            ticket.arrived_at = now
            set_deadline(ticket, self.rules)
        self.open[ticket.seq] = ticket
        line = self._lobby.enter(ticket, route)
        rated = self.rules.limits_rates and not (ticket.durable and self.rules.is_batch(ticket.tier))
        if rated and (over_rate := self._rates.charge(ticket, line.expected_tokens(ticket), self.rules, now)):
            reason, ticket.retry_after_s = over_rate
            self._lobby.seat(ticket, now)
            self._fail(ticket, reason, now)
        elif backend := self._lobby.turns.walk_in(ticket, line, now):
            line.walk_in(ticket, now)
            self._send([ticket], backend, now)
            if not ticket.durable:
                line.arrived(ticket, now)
        else:
            self._line_up(ticket, line, now)

    def boost(self, ticket: Ticket, now: float) -> None:
        """Spend one of its user's credits to move a waiting ticket up a tier, or raise Refused."""
        self.credits.boost(ticket, self.rules, now)
        self._lobby.refile(ticket, now)

    def progress(self, ticket: Ticket, tokens: int, now: float) -> None:
        """Output has gone to the caller. A first token may open the window, so `advance` should follow."""
        if ticket.state is not State.RUNNING:
            return
        if tokens:
            ticket.tokens_out += tokens
            ticket.unnoted_tokens += tokens
            ticket.unnoted_until = now
        if ticket.last_token_at is None or now - ticket.last_token_at >= _NOTE_EVERY_S:
            self._note_progress(ticket, now)

    def reader_lags(self, ticket: Ticket) -> None:
        if ticket.state is State.RUNNING:
            ticket.slow_reader = True
            self._backend_of[ticket].window.reader_lags(ticket)

    def requeue(self, ticket: Ticket, now: float, *, overloaded: bool = False) -> None:
        """Put back, at no charge and in its old place, a ticket whose caller has had nothing of it."""
        if ticket.state is not State.RUNNING:
            return
        backend, route = self._backend_of[ticket], self._line_of[ticket].route
        self._stop(ticket, State.WAITING, None, now)
        ticket.started_at = ticket.backend = ticket.first_token_at = ticket.last_token_at = None
        ticket.tokens_out, ticket.unnoted_tokens, ticket.shown, ticket.gpu_s = 0, 0, False, 0.0
        if overloaded:
            backend.window.overloaded(ticket, now)
            backend.paused_until = now + _OVERLOAD_PAUSE_S * 2 ** min(ticket.attempts - 1, 4)
        self._lobby.enter(ticket, route)
        self._lobby.seat(ticket, now)
        self._refile(ticket, now)

    def split(self, bundle: Bundle, fault: Fault, now: float) -> None:
        """A merged request has failed. Its members run again in smaller ones, at no charge."""
        if not (members := list(bundle.members)):
            return
        self._backend_of[members[0]].sizes.splits += 1
        self._pools.faults.failed(bundle, fault, now)
        for ticket in members:
            ticket.deadline_at = max(ticket.deadline_at, now + self.rules.max_wait_s)  # It did start in time.
            self.requeue(ticket, now)

    def give_up(self, ticket: Ticket, now: float) -> None:
        """A recalled ticket has been stopped. It runs again, unless its caller has seen output."""
        if ticket.shown and not ticket.durable:
            self._fail(ticket, why_recalled(ticket), now)
        elif ticket.state is State.RUNNING:
            ticket.moved, ticket.promise = ticket.moved or not ticket.aborted, None
            ticket.deadline_at += ticket.ran_s(now)  # It did start in time.
            if ticket.aborted and ticket.promoted_to:  # Or it might take back the place that it has made.
                ticket.promoted_to, ticket.promoted_at = None, now
                self._lobby.promotions.release(ticket)
            self.requeue(ticket, now)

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
            self._lobby.remove(ticket, now)
            ticket.move_to(state)
        ticket.reason, ticket.ended_at = reason, now
        del self.open[ticket.seq]
        self._lobby.close(ticket, now)
        self._rates.close(ticket, now)
        self.credits.close(ticket)
        self.ledger.close(ticket, now)
        self._changed[ticket] = None

    def advance(self, now: float) -> list[Ticket]:
        """Do what is due. Returns the tickets that started, ended or were recalled since the last call."""
        while self.ledger.waiting and (ticket := self._lobby.overdue(now)):
            reason = why_expired(ticket, self._line_of[ticket], self.backends.values(), now)
            self.settle(ticket, State.EXPIRED, now, reason=reason)
        if self.ledger.waiting:
            self._lobby.promote(now)
        for ticket in self._stalls.eject(now):
            ticket.recalled = True
            self._changed[ticket] = None
        if now >= self._next_sweep_at:
            self._sweep(now)
        if self.ledger.waiting:
            self._rota.tick(now)
            self._dispatch(now)
            self._rota.caught_up()
        if self.ledger.running_durable:
            for ticket in to_abort(self.lines.values(), self.ledger, self._pools, now):
                ticket.recalled = ticket.aborted = True
                ticket.aborts += 1
                self._changed[ticket] = None
        changed, self._changed = self._changed, {}
        return list(changed)

    # The moves between states.

    def _line_up(self, ticket: Ticket, line: Line, now: float) -> None:
        """A new ticket competes for a turn. If it gets none, it waits or is refused."""
        self._lobby.seat(ticket, now)
        self._dispatch(now)
        if ticket.wants_boost:
            with suppress(Refused):  # It has started already, or it waits its turn like any other.
                self.boost(ticket, now)
                self._dispatch(now)
        if ticket.durable:
            return
        if self._pools.holds(ticket) and self._admission.over_a_limit(ticket):
            self._pools.hurry(ticket)  # A hold must not get it refused.
            self._dispatch(now)
        if ticket.state is State.WAITING and (refusal := self._admission.refusal(ticket, now)):
            self._fail(ticket, refusal, now)
            return
        line.arrived(ticket, now)
        if ticket.state is State.WAITING and not self._pools.holds(ticket):
            promise(ticket, line, now)

    def _dispatch(self, now: float) -> None:
        self._pools.ripen(now)
        while self.ledger.waiting and (turn := self._lobby.turns.next(now)):
            ticket, backend = turn
            line = self._line_of[ticket]
            if line.changed_lane(ticket):
                self._lobby.refile(ticket, now)
                continue
            members = self._pools.gather(ticket, line, backend)
            for member in members:
                self._lobby.start(member, now)
            self._send(members, backend, now)

    def _send(self, members: list[Ticket], backend: Backend, now: float) -> None:
        """Start tickets that go as one request."""
        abortable = True
        for ticket in members:
            ticket.move_to(State.RUNNING)
            ticket.backend, ticket.started_at = backend.url, now
            ticket.attempts += 1
            abortable &= is_abortable(ticket, self.rules)
            self._backend_of[ticket] = backend
            self.ledger.count(ticket, +1)
            self._changed[ticket] = None
        request = Bundle(members).stand_in if len(members) > 1 else members[0]
        backend.last_sent = next(self._counter)
        backend.sent(request, now)
        if abortable:
            backend.abortable[request] = None
        remember(request, backend, self._line_of[members[0]].route.backends)

    def _note_progress(self, ticket: Ticket, now: float) -> None:
        backend = self._backend_of[ticket]
        backend.heard(now)
        if ticket.first_token_at is None:
            self._rota.wake([backend])
        ticket.shown = True
        tokens, ticket.unnoted_tokens = ticket.unnoted_tokens, 0
        if not tokens:
            return
        if ticket.work.streams:
            backend.window.tokens(ticket, tokens, self.rules.tier(ticket.tier).max_token_gap_s, now)
        if ticket.first_token_at is None:
            ticket.first_token_at = now
        ticket.last_token_at = ticket.unnoted_until
        self._line_of[ticket].streamed(ticket)

    def _stop(self, ticket: Ticket, state: State, usage: Usage | None, now: float) -> None:
        if state is State.DONE and ticket.unnoted_tokens:  # Or short streams would tell the guards nothing.
            self._note_progress(ticket, now)
        self.ledger.count(ticket, -1)
        ticket.move_to(state)
        ticket.recalled = ticket.aborted = False
        self._line_of[ticket].stop(ticket, usage, now)
        backend = self._backend_of.pop(ticket)
        backend.ended(ticket, state is State.DONE, now)
        self._rota.wake([backend])
        for share in ticket.shares[:-1] if self.rules.limits_running else ():
            self._lobby.turns.resume(share.name)

    def _fail(self, ticket: Ticket, reason: Reason, now: float) -> None:
        self.settle(ticket, State.FAILED, now, reason=reason)

    def _reroute(self, now: float) -> None:
        self._router = Router(self.backends.values(), self.rules.aliases)
        self._lobby.follow_replicas(self.route)
        for ticket in [ticket for ticket in self.open.values() if ticket.state is State.WAITING]:
            self._refile(ticket, now)

    def _refile(self, ticket: Ticket, now: float) -> None:
        try:
            self._lobby.refile(ticket, now, self.route(ticket.work))
        except NotFound as error:
            self._fail(ticket, error.reason, now)

    def _sweep(self, now: float) -> None:
        self._next_sweep_at = now + 1
        self.ledger.forget(now)
        self._rates.forget(now)
        self.credits.forget(self.rules, now)
        self._pools.faults.forget(now)
        for route, line in list(self.lines.items()):
            line.sweep(now)
            retired = any(self.backends.get(backend.url) is not backend for backend in route.backends)
            if retired and not line.waiting and not line.running:
                del self.lines[route]
