"""Requests played through the real scheduler and simulated engines, in virtual time."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

from yourturn.core.backend import Offer
from yourturn.core.rules import BackendRules, Rules
from yourturn.core.scheduler import Scheduler
from yourturn.core.ticket import Ticket
from yourturn.core.window import Load
from yourturn.simulate.call import Call
from yourturn.simulate.clock import Clock, Timer
from yourturn.simulate.engine import Engine, EngineSpec
from yourturn.simulate.replica import TRANSIT_S, Replica
from yourturn.types.reasons import Code
from yourturn.types.tickets import State, Usage

__all__ = ["BACKEND", "Call", "Replay"]

BACKEND = "simulated"  # The first replica. The next are simulated-2, simulated-3 and so on.
_TICK_S = 0.1  # As the gateway scrapes: while tickets wait,
_QUIET_TICK_S = 0.5  # and while they only run.
# A forecast's work grows with the users in line. Beyond this many for each arrival, arrivals are sampled.
_FORECAST_USERS = 30
_FORECAST_HEAD_START = 2_000_000


class Replay:
    """Every replica has the window rules of the first backend in `rules`.

    `gauge` stands between an engine's load and the scheduler, and returns None for a failed scrape.
    `new_rules` is asked once a virtual minute, and returns None while the rules stay as they are.
    `on_end` gets each call as it ends, served or not. Nothing of the call is kept after that.
    """

    def __init__(
        self,
        spec: EngineSpec,
        rules: Rules | None = None,
        *,
        replicas: int = 1,
        gauge: Callable[[Load, float], Load | None] | None = None,
        load_s: float = 0.0,
        new_rules: Callable[[float], Rules | None] | None = None,
        on_end: Callable[[Call], None] = lambda _: None,
        forecasts: bool = True,
    ) -> None:
        self._spec, self._gauge, self._new_rules, self._on_end = spec, gauge, new_rules, on_end
        self._clock = Clock()
        self._count = replicas
        self.scheduler = Scheduler(self._for_replicas(rules or Rules()))
        self._numbers = {url: number for number, url in enumerate(self.scheduler.backends)}
        self.replicas = [
            Replica(spec, self._clock, self._served, self._streamed, load_s) for _ in self._numbers
        ]
        for url, backend in self.scheduler.backends.items():
            if not backend.engine:
                self.scheduler.backend_up(url, Offer(), 0.0)
        self._calls: dict[Ticket, Call] = {}
        self._users: Counter[str] = Counter()  # Of those calls.
        self._ids = itertools.count(1)
        self._turns = itertools.cycle(range(replicas))
        self._ticker = Timer(self._clock, self._scrape)
        self._rules_due = 0.0 if new_rules else math.inf
        self._forecast_budget = _FORECAST_HEAD_START if forecasts else -math.inf

    @property
    def now(self) -> float:
        return self._clock.now

    @property
    def engine(self) -> Engine:
        return self.replicas[0].engine

    @property
    def most_engine_waiting(self) -> int:
        return max(replica.most_waiting for replica in self.replicas)

    @most_engine_waiting.setter
    def most_engine_waiting(self, count: int) -> None:
        for replica in self.replicas:
            replica.most_waiting = count

    def add(self, calls: Iterable[Call]) -> None:
        self.stream(sorted(calls, key=lambda call: call.at))

    def stream(self, calls: Iterable[Call]) -> None:
        """Take calls that are in order of time, each only as the one before it arrives."""
        self._expect(iter(calls))

    def run(self, until: float = math.inf) -> None:
        """By default until every call has ended."""
        while self._clock.step(until):
            self._advance()
        if until < math.inf:
            self._clock.now = until
            for replica in self.replicas:
                replica.count_tokens()

    def _for_replicas(self, rules: Rules) -> Rules:
        window = next(iter(rules.backends.values()), BackendRules())
        urls = (f"{BACKEND}-{i + 1}" if i else BACKEND for i in range(self._count))
        return replace(rules, backends=dict.fromkeys(urls, window), engines={})

    def _expect(self, calls: Iterator[Call]) -> None:
        if call := next(calls, None):
            self._clock.at(call.at, partial(self._arrive, call, calls))

    def _arrive(self, call: Call, later: Iterator[Call]) -> None:
        self._expect(later)
        if not call.fits(self._spec):
            self._refuse(call, Code.TOO_LARGE)
        elif call.direct:
            self._send(call, next(self._turns))
        else:
            self._submit(call)

    def _submit(self, call: Call) -> None:
        self._follow_rules()
        ticket = call.ticket = call.new_ticket(str(next(self._ids)))
        self._calls[ticket] = call
        self._users[call.user] += 1
        self.scheduler.submit(ticket, self.now)
        self._forecast_budget += _FORECAST_USERS
        if ticket.state is State.WAITING and self._forecast_budget > 0:
            call.forecast = self.scheduler.outlook(ticket, self.now)[0]
            self._forecast_budget -= len(self._users)

    def _advance(self) -> None:
        now, scheduler = self._clock.now, self.scheduler
        self._follow_rules()
        for ticket in scheduler.advance(now):
            if ticket.ended:
                self._close(ticket)
            elif ticket.recalled:
                self._recall(ticket)
            elif ticket.state is State.RUNNING and ticket.backend:
                self._send(self._calls[ticket], self._numbers[ticket.backend])
        if self._calls:
            due = now + (_TICK_S if scheduler.ledger.waiting else _QUIET_TICK_S)
            if due < self._ticker.due:
                self._ticker.set(due)

    def _follow_rules(self) -> None:
        if self._new_rules and self.now >= self._rules_due:
            self._rules_due = (self.now // 60 + 1) * 60
            if rules := self._new_rules(self.now):
                self.scheduler.configure(self._for_replicas(rules), self.now)

    def _scrape(self) -> None:
        if not self._gauge:
            return
        for url, replica in zip(self._numbers, self.replicas, strict=True):
            in_use = self.scheduler.backends[url].window.in_flight
            if in_use and (load := self._gauge(replica.engine.load(), self.now)):
                self.scheduler.backend_load(url, load, self.now)

    def _send(self, call: Call, number: int) -> None:
        call.dispatched_at, call.replica = self.now, number
        self._clock.at(self.now + TRANSIT_S, partial(self._reach_engine, call, self.now))

    def _reach_engine(self, call: Call, sent_at: float) -> None:
        if call.replica is not None and call.dispatched_at == sent_at:  # Or it was recalled on its way.
            self.replicas[call.replica].add(call)

    def _recall(self, ticket: Ticket) -> None:
        call = self._calls[ticket]
        if call.replica is not None:
            self.replicas[call.replica].drop(call)
        call.replica = None
        if not ticket.shown:
            call.dispatched_at = call.first_token_at = None
        self.scheduler.give_up(ticket, self.now)
        self._ticker.set(self.now)

    def _streamed(self, call: Call) -> None:
        if call.ticket and (tokens := call.generated - call.ticket.tokens_out):
            self.scheduler.progress(call.ticket, tokens, self._clock.now)

    def _served(self, call: Call) -> None:
        if call.ticket:
            usage = Usage(call.tokens_in, call.tokens_out)
            self.scheduler.settle(call.ticket, State.DONE, self.now, usage=usage)
        else:
            self._on_end(call)

    def _close(self, ticket: Ticket) -> None:
        call = self._calls.pop(ticket)
        self._users[call.user] -= 1
        if not self._users[call.user]:
            del self._users[call.user]
        if ticket.reason:
            self._refuse(call, ticket.reason.code)
        else:
            self._on_end(call)

    def _refuse(self, call: Call, code: str) -> None:
        call.refused_at, call.reason = self.now, code
        self._on_end(call)
