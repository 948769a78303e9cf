"""A limit learned from latency alone, for requests that show nothing until they end.

TCP Vegas reads any latency above the best seen as a queue. A batching engine also slows every request
as its batch grows, while its throughput still climbs, so Vegas alone would stop far short of a full
batch. Here its estimate only says when a smaller limit is worth trying. Each change is a trial, kept
or undone by what it does to throughput, which by Little's law is the limit over the latency.
"""

import math
import statistics
from dataclasses import dataclass, field

from yourturn.core.ticket import Ticket

_PROMPT_TOKEN = 0.02  # Roughly, the time a prompt token adds to a request, against an output token.
_WORTHWHILE = 0.15  # Throughput must grow by this much of the limit's own growth.
_ROUND_S = 0.25
_PRECISION = 0.03
_ENOUGH_SAMPLES = 64
_BASELINE_ROUNDS = 50
_LONGEST_REST = 16
_SERIAL_SAMPLES = 12


@dataclass(slots=True)
class _Round:
    """Requests sent from a backlog under one limit. They follow one that ended, so none loads a model."""

    began_at: float
    head_start: int = 0  # The first few after a rise find the engine as it was, and would flatter the trial.
    tickets: set[Ticket] = field(default_factory=set)
    filled: bool = False  # If something else held the window down, the limit was not tried.
    samples: list[tuple[float, float]] = field(default_factory=list)  # Latency, and work.
    outputs: list[int] = field(default_factory=list)
    overtakes: int = 0

    def shows_one_slot(self) -> bool:
        """With two slots or more, short replies would have overtaken long ones."""
        if len(self.outputs) != _SERIAL_SAMPLES or self.overtakes:
            return False
        return statistics.pstdev(self.outputs) > 0.4 * statistics.fmean(self.outputs)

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
        self.tested = False  # Whether a trial has failed, which shows that the limit is near the engine's.
        self.text_bytes = 0  # Of those in flight.
        self._flying: dict[Ticket, None] = {}  # In the order sent.
        self._round = _Round(0.0)
        self._best, self._best_age = math.inf, 0  # Latency per unit of work, and its age in rounds.
        self._before: tuple[int, float] | None = None  # The limit and throughput that a trial must beat.
        self._rising = True
        self._rest, self._next_rest = 0, 1

    def __contains__(self, ticket: Ticket) -> bool:
        return ticket in self._flying

    @property
    def in_flight(self) -> int:
        return len(self._flying)

    def restart(self, limit: int, now: float) -> None:
        self.limit, self._before, self._round = limit, None, _Round(now)

    def sent(self, ticket: Ticket, now: float, *, binds: bool = True) -> None:
        """Unless the limit `binds`, the request is no part of its trial."""
        self._flying[ticket] = None
        self.text_bytes += ticket.work.text_bytes
        if not binds:
            return
        self._round.filled |= self.in_flight >= self.limit
        if self._round.head_start:
            self._round.head_start -= 1
        elif now > ticket.arrived_at:
            self._round.tickets.add(ticket)

    def ended(self, ticket: Ticket, finished: bool, now: float) -> None:
        overtook = ticket is not next(iter(self._flying))
        del self._flying[ticket]
        self.text_bytes -= ticket.work.text_bytes
        round_ = self._round
        counts = finished and ticket in round_.tickets and not ticket.slow_reader
        round_.tickets.discard(ticket)
        if not finished:
            return
        usage, items = ticket.usage, ticket.work.items
        work = max(_PROMPT_TOKEN, usage.tokens_out + _PROMPT_TOKEN * usage.tokens_in) if usage else items
        if ticket.ran_s(now) / work < self._best or self._best_age > _BASELINE_ROUNDS:
            self._best, self._best_age = ticket.ran_s(now) / work, 0
        if not counts:
            return
        round_.samples.append((ticket.ran_s(now), work))
        round_.outputs.append(usage.tokens_out if usage else 0)
        round_.overtakes += overtook
        if self.limit > 1 and round_.filled and round_.shows_one_slot():
            self.restart(2, now)  # Varied lengths would drown a trial in noise, and none is needed.
        elif now - round_.began_at >= _ROUND_S and (latency := round_.latency(max(4, self.limit))):
            self._best_age += 1
            limit = self.limit
            if round_.filled:
                self._judge(latency)
            self._round = _Round(now, head_start=max(0, self.limit - limit))

    def _judge(self, latency: float) -> None:
        throughput = self.limit / latency
        queued = self.limit * (1 - self._best / latency)  # Vegas's estimate.
        if self._before:
            (limit, was), self._before = self._before, None
            larger_pays = math.log(throughput / was) / math.log(self.limit / limit) >= _WORTHWHILE
            if larger_pays != self._rising:
                self.limit, self._rising = limit, not self._rising
                self.tested = True
                self._rest, self._next_rest = self._next_rest, min(_LONGEST_REST, 2 * self._next_rest)
                return
            self._next_rest = 1
        elif self._rest:
            self._rest -= 1
            return
        one_at_a_time = self.limit - queued < 1 + _WORTHWHILE and not self._round.overtakes
        self._rising = self.limit == 1 or queued < 0.5 or (self._rising and not one_at_a_time)
        self._before = (self.limit, throughput)
        self.limit = (
            math.ceil(self.limit * 1.5) if self._rising else min(self.limit - 1, round(self.limit / 1.5))
        )
