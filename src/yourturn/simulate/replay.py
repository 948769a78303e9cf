"""Requests played through the real scheduler and a simulated engine, in virtual time."""

import heapq
import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

from yourturn.core.backend import Offer
from yourturn.core.rules import Rules, WindowRules
from yourturn.core.scheduler import Scheduler
from yourturn.core.ticket import Ticket, Work
from yourturn.core.window import Load
from yourturn.simulate.engine import Engine, EngineSpec, Sequence
from yourturn.types.tickets import State, Usage

BACKEND = "simulated"
_BYTES_PER_TOKEN = 4
_TICK_S = 0.1
_TRANSIT_S = 0.001  # So a request sent as one step ends misses the next, as it would over a network.


@dataclass(slots=True, eq=False)
class Call:
    """A request to make and, after the run, what became of it."""

    at: float
    user: str
    tokens_in: int
    tokens_out: int
    streams: bool = True
    direct: bool = False  # Sent straight to the engine.

    ticket: Ticket | None = None
    generated: int = 0
    first_token_at: float | None = None
    ended_at: float | None = None


class Replay:
    """`gauge` stands between the engine's load and the scheduler. It returns None for a failed scrape."""

    def __init__(
        self,
        spec: EngineSpec,
        rules: Rules | None = None,
        *,
        gauge: Callable[[Load, float], Load | None] | None = None,
        load_s: float = 0.0,
    ) -> None:
        rules = rules or Rules()
        self.now = 0.0
        self.engine = Engine(spec)
        self.scheduler = Scheduler(replace(rules, backends=rules.backends or {BACKEND: WindowRules()}))
        self.scheduler.backend_up(BACKEND, Offer(), 0.0)
        self.most_engine_waiting = 0
        self._gauge = gauge
        self._load_s = load_s  # The first step waits this long for the model.
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()
        self._by_ticket: dict[Ticket, Call] = {}
        self._by_sequence: dict[Sequence, Call] = {}
        self._stepping = False
        self._at(_TICK_S, self._tick)

    def add(self, calls: Iterable[Call]) -> None:
        for call in calls:
            self._at(call.at, partial(self._arrive, call))

    def run(self, until: float) -> None:
        while self._events[0][0] <= until:
            self.now, _, event = heapq.heappop(self._events)
            event()
            for ticket in self.scheduler.advance(self.now):
                if ticket.ended:
                    del self._by_ticket[ticket]
                else:
                    self._at(self.now + _TRANSIT_S, partial(self._reach_engine, self._by_ticket[ticket]))
        self.now = until

    def _at(self, time: float, event: Callable[[], None]) -> None:
        heapq.heappush(self._events, (time, next(self._order), event))

    def _tick(self) -> None:
        self._at(self.now + _TICK_S, self._tick)
        if self._gauge and self.scheduler.open and (load := self._gauge(self.engine.load(), self.now)):
            self.scheduler.backend_load(BACKEND, load, self.now)

    def _arrive(self, call: Call) -> None:
        if call.direct:
            self._at(self.now + _TRANSIT_S, partial(self._reach_engine, call))
            return
        size = call.tokens_in * _BYTES_PER_TOKEN
        work = Work(size_bytes=size, text_bytes=size, streams=call.streams)
        call.ticket = Ticket(str(next(self._order)), call.user, work)
        self._by_ticket[call.ticket] = call
        self.scheduler.submit(call.ticket, self.now)

    def _reach_engine(self, call: Call) -> None:
        sequence = Sequence(call.tokens_in, call.tokens_out)
        self._by_sequence[sequence] = call
        self.engine.add(sequence)
        if not self._stepping:
            self._stepping = True
            self._at(self.now + self._load_s, self._begin_step)
            self._load_s = 0.0

    def _begin_step(self) -> None:
        self._at(self.now + self.engine.begin_step(), self._end_step)
        self.most_engine_waiting = max(self.most_engine_waiting, self.engine.load().waiting)

    def _end_step(self) -> None:
        for sequence in self.engine.end_step():
            call = self._by_sequence[sequence]
            call.generated += 1
            if call.generated == 1:
                call.first_token_at = self.now
            if call.ticket and call.streams:
                self.scheduler.progress(call.ticket, 1, self.now)
            if sequence.finished:
                call.ended_at = self.now
                del self._by_sequence[sequence]
                if call.ticket:
                    usage = Usage(call.tokens_in, call.tokens_out)
                    self.scheduler.settle(call.ticket, State.DONE, self.now, usage=usage)
        self._stepping = self.engine.busy
        if self._stepping:
            self._begin_step()
