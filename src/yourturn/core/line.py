"""The tickets of one model: their order, their costs and their forecasts."""

from collections.abc import Callable, Iterator
from itertools import islice

from yourturn.core.costs import Costs, weigh
from yourturn.core.forecast import Calibration
from yourturn.core.policies import POLICIES, Ahead
from yourturn.core.routing import Route
from yourturn.core.ticket import Ticket
from yourturn.types.status import BackendState
from yourturn.types.tickets import Forecast, State, Usage

_CHARGE_STEP = 32  # Output tokens charged at a time, once a stream outruns what was expected.
_LOOK_AHEAD = 32
_PROMISE_GAP_S = 20e-6  # Per ticket ahead: a long line samples its arrivals, to bound the work.


class Line:
    def __init__(self, route: Route, policy: str) -> None:
        self.route = route
        self.policy = POLICIES[policy]()
        self.calibration = Calibration()
        self.waiting: set[Ticket] = set()
        self.running = 0
        self._costs = Costs()
        self._running_cost = 0.0
        self._last_start_at = 0.0
        self._next_promise_at = 0.0

    @property
    def served(self) -> bool:
        return any(backend.state is BackendState.READY for backend in self.route.backends)

    def candidates(self, is_newcomer: Callable[[Ticket], bool]) -> Iterator[Ticket]:
        """Whose turn it is, and then a newcomer's stream, which may use room that the first cannot.

        A learned window limits requests that do not stream more cautiously than it limits streams.
        """
        yield (head := self.policy.peek())
        if not head.work.streams and not all(backend.window.fixed for backend in self.route.backends):
            front = islice(self.policy.front(), _LOOK_AHEAD)
            yield from islice((t for t in front if t.work.streams and is_newcomer(t)), 1)

    def use_policy(self, policy: str) -> None:
        self.policy = POLICIES[policy]()
        for ticket in sorted(self.waiting, key=lambda ticket: ticket.seq):
            self.policy.add(ticket)

    def add(self, ticket: Ticket) -> None:
        ticket.model = self.route.model
        ticket.prompt_tokens = self._costs.prompt_tokens(ticket.work)
        ticket.cost = self._costs.expected(ticket)
        self.waiting.add(ticket)
        self.policy.add(ticket)

    def remove(self, ticket: Ticket, now: float) -> None:
        self.waiting.remove(ticket)
        self.policy.remove(ticket, now)

    def start(self, ticket: Ticket, now: float) -> None:
        ticket.prompt_tokens = self._costs.prompt_tokens(ticket.work)
        cost = self._costs.expected(ticket)
        self.waiting.remove(ticket)
        self.policy.start(ticket, cost, now)
        ticket.cost = cost
        self.running += 1
        self._running_cost += cost
        self._last_start_at = now
        if ticket.promise:
            self.calibration.score(ticket.promise, now - ticket.arrived_at)
            ticket.promise = None

    def streamed(self, ticket: Ticket) -> None:
        if weigh(ticket.prompt_tokens, ticket.tokens_out) > ticket.cost:
            cost = weigh(ticket.prompt_tokens, ticket.tokens_out + _CHARGE_STEP)
            self._running_cost += cost - ticket.cost
            ticket.cost = cost
            self.policy.charge(ticket, cost)

    def stop(self, ticket: Ticket, usage: Usage | None, now: float) -> None:
        """Correct the charge of a ticket that has just left the running state."""
        self.running -= 1
        self._running_cost = self._running_cost - ticket.cost if self.running else 0.0
        if ticket.state is State.WAITING:  # The engine never began it.
            self.policy.settle(ticket, 0.0, now)
            return
        unserved = ticket.state is State.FAILED and not ticket.tokens_out
        if usage is None and ticket.work.text_bytes and not unserved:
            usage = Usage(ticket.prompt_tokens, ticket.tokens_out, estimated=True)
        ticket.usage = usage
        ticket.cost = self._costs.actual(ticket, usage, now)
        self.policy.settle(ticket, ticket.cost, now)
        if ticket.state is State.DONE:
            self._costs.learn(ticket, now)

    def forecast(self, ahead: Ahead, now: float) -> Forecast:
        """The work ahead over the rate of service, plus the time until the next slot comes free."""
        rate = self._rate()
        if rate is None:
            return self.calibration.forecast(ahead.tickets + 1, None)
        turn_s = self._running_cost / self.running / rate
        next_slot_s = max(turn_s / 4, turn_s - (now - self._last_start_at))
        return self.calibration.forecast(ahead.tickets + 1, ahead.cost / rate + next_slot_s)

    def promise(self, ticket: Ticket, now: float) -> None:
        """Note a new ticket's forecast, to learn from how it comes out."""
        if now >= self._next_promise_at and self._rate():
            ahead = self.policy.ahead(ticket)
            ticket.promise = self.forecast(ahead, now)
            self._next_promise_at = now + (ahead.tickets - ahead.own) * _PROMISE_GAP_S

    def backlog_s(self) -> float | None:
        """How long everything that now waits would take to start."""
        rate = self._rate()
        return None if rate is None else len(self.waiting) * self._running_cost / self.running / rate

    def forget(self, now: float) -> None:
        self.policy.forget(now)
        self._costs.forget(now)

    def _rate(self) -> float | None:
        speed = self._costs.speed
        return speed * self.running if speed and self.running and self.served else None
