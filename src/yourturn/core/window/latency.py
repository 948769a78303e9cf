"""A limit learned from latency alone, for requests that show nothing until they end.

TCP Vegas reads any latency above the best seen as a queue. A batching engine also slows every request
as its batch grows, while its throughput still climbs, so Vegas alone would stop far short of a full
batch. Here its estimate only says when a smaller limit is worth trying. Each change is a trial, kept
or undone by what it does to throughput, which by Little's law is the limit over the latency.
"""

import math
from dataclasses import dataclass, field

from yourturn.core.ticket import Ticket

_PROMPT_TOKEN = 0.02  # Roughly, the time a prompt token adds to a request, against an output token.
_WORTHWHILE = 0.15  # Throughput must grow by this much of the limit's own growth.
_ROUND_S = 0.25
_PRECISION = 0.03
_ENOUGH_SAMPLES = 64
_BASELINE_ROUNDS = 50
_LONGEST_REST = 16


@dataclass(slots=True)
class _Round:
    """Requests sent from a backlog under one limit. They follow one that ended, so none loads a model."""

    began_at: float
    head_start: int = 0  # The first few after a rise find the engine as it was, and would flatter the trial.
    tickets: set[Ticket] = field(default_factory=set)
    filled: bool = False  # If something else held the window down, the limit was not tried.
    samples: list[tuple[float, float]] = field(default_factory=list)  # Latency, and work.

    def latency(self, least: int) -> float | None:
        """Latency per unit of work, once there are samples enough for how much they vary."""
        count = len(self.samples)
        if count < least or count % max(1, least // 8):
            return None
        total_s = sum(seconds for seconds, _ in self.samples)
        latency = total_s / sum(work for _, work in self.samples)
        error_s = math.hypot(*(seconds - latency * work for seconds, work in self.samples))
        settled = error_s <= _PRECISION * total_s or count >= max(_ENOUGH_SAMPLES, least)
        return max(1e-9, latency) if settled else None


class LatencyLimit:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.in_flight = 0
        self._round = _Round(0.0)
        self._best: dict[str | None, tuple[float, int]] = {}  # Latency per unit of work, and its age.
        self._before: tuple[int, float] | None = None  # The limit and throughput that a trial must beat.
        self._rising = True
        self._rest, self._next_rest = 0, 1

    def restart(self, limit: int, now: float) -> None:
        self.limit, self._before, self._round = limit, None, _Round(now)

    def sent(self, ticket: Ticket, now: float) -> None:
        self.in_flight += 1
        self._round.filled |= self.in_flight >= self.limit
        if self._round.head_start:
            self._round.head_start -= 1
        elif now > ticket.arrived_at:
            self._round.tickets.add(ticket)

    def ended(self, ticket: Ticket, finished: bool, now: float) -> None:
        self.in_flight -= 1
        round_ = self._round
        counts = finished and ticket in round_.tickets and not ticket.slow_reader
        round_.tickets.discard(ticket)
        if not finished:
            return
        usage = ticket.usage
        work = max(_PROMPT_TOKEN, usage.tokens_out + _PROMPT_TOKEN * usage.tokens_in) if usage else 1.0
        best, age = self._best.get(ticket.model, (math.inf, 0))
        if ticket.ran_s(now) / work < best or age > _BASELINE_ROUNDS:
            self._best[ticket.model] = (ticket.ran_s(now) / work, 0)
        if not counts:
            return
        round_.samples.append((ticket.ran_s(now), work))
        if now - round_.began_at >= _ROUND_S and (latency := round_.latency(max(4, self.limit))):
            best, age = self._best[ticket.model]
            self._best[ticket.model] = (best, age + 1)
            limit = self.limit
            if round_.filled:
                self._judge(latency, best)
            self._round = _Round(now, head_start=max(0, self.limit - limit))

    def _judge(self, latency: float, best: float) -> None:
        throughput = self.limit / latency
        queued = self.limit * (1 - best / latency)  # Vegas's estimate.
        if self._before:
            (limit, was), self._before = self._before, None
            larger_pays = math.log(throughput / was) / math.log(self.limit / limit) >= _WORTHWHILE
            if larger_pays != self._rising:
                self.limit, self._rising = limit, not self._rising
                self._rest, self._next_rest = self._next_rest, min(_LONGEST_REST, 2 * self._next_rest)
                return
            self._next_rest = 1
        elif self._rest:
            self._rest -= 1
            return
        self._rising = self._rising or queued < 0.5 or self.limit == 1
        self._before = (self.limit, throughput)
        self.limit = (
            math.ceil(self.limit * 1.5) if self._rising else min(self.limit - 1, round(self.limit / 1.5))
        )
