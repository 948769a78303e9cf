"""One backend's window: the best signal that it has, under its guards.

An engine's own queue is first come, first served, so order is lost for whatever waits there. The
window keeps that queue nearly empty and the engine's batch full.
"""

from yourturn.core.rules import WindowRules
from yourturn.core.ticket import Ticket
from yourturn.core.window.first_token import FirstTokenLimit
from yourturn.core.window.gauge import GaugeLimit, Load
from yourturn.core.window.guards import TokenGapGuard, kv_ceiling
from yourturn.core.window.latency import LatencyLimit
from yourturn.types.reasons import Code

_FIRST_LIMIT = 4


class Window:
    def __init__(self, rules: WindowRules) -> None:
        self.rules = rules
        self.slots: int | None = None  # As the engine reports them.
        self.in_flight = 0
        self._gauge = GaugeLimit(_FIRST_LIMIT)
        self._streams = FirstTokenLimit()
        self._latency = LatencyLimit(_FIRST_LIMIT)
        self._gap = TokenGapGuard()
        self._kv_ceiling: int | None = None
        self._streamed_last = True
        self._turned_away = False  # Since the last reading.
        self._clock = 0.0
        self._busy_s = 0.0  # A clock that stops while nothing runs, so an idle spell ages nothing.

    @property
    def fixed(self) -> int | None:
        return self.rules.concurrency or self.slots

    @property
    def load(self) -> Load | None:
        """The latest reading, while it can be believed."""
        return self._gauge.load if self._busy_s < self._gauge.trusted_until else None

    @property
    def signal(self) -> str:
        if self.fixed:
            return "fixed"
        if self.load:
            return "gauge"
        return "first_token" if self._streamed_last else "latency"

    @property
    def size(self) -> int:
        learned = self._streams.size if self._streamed_last else self._latency.limit
        if self.load:
            learned = self._gauge.limit
        return min([self.fixed or learned, *self._ceilings().values()])

    def guard(self) -> Code | None:
        """The guard that holds the window shut, if one does."""
        return next((code for code, most in self._ceilings().items() if self.in_flight >= most), None)

    def admits(self, ticket: Ticket, now: float) -> bool:
        self._elapse(now)
        if self.guard():
            return False
        if self.fixed:
            return self.in_flight < self.fixed
        if load := self.load:
            under_limit = self.in_flight < self._gauge.limit
            self._turned_away |= not under_limit
            if not ticket.work.streams:
                return under_limit
            # A gauge may be seconds old, and is blind to prompt sizes. Our own streams are neither, so
            # they set the pace, and the gauge's limit binds them only while it shows a queue.
            if load.waiting and not under_limit:
                return False
        if ticket.work.streams:
            return self._streams.admits(ticket, now)
        return self._latency.in_flight < self._latency.limit or self.in_flight < self._streams.most_streaming

    def sent(self, ticket: Ticket, now: float) -> None:
        self._elapse(now)
        self.in_flight += 1
        self._streamed_last = ticket.work.streams
        if ticket.work.streams:
            self._streams.sent(ticket, now)
        else:
            self._latency.sent(ticket, now)

    def tokens(self, ticket: Ticket, count: int, now: float) -> None:
        """Tokens have come. `ticket.last_token_at` still tells when the ones before them did."""
        self._streams.heard(ticket, now)
        if ticket.last_token_at is None:
            self._elapse(now)
            self._streams.first_token(ticket, now)
        elif self.rules.max_token_gap_s and not ticket.slow_reader:
            gap_s = now - ticket.last_token_at
            self._gap.observe(gap_s, count, self.rules.max_token_gap_s, self.in_flight, now)

    def reader_lags(self, ticket: Ticket) -> None:
        self._streams.discount(ticket)

    def ended(self, ticket: Ticket, finished: bool, now: float) -> None:
        """Only a request that `finished` is evidence: a quick failure must not look like spare capacity."""
        self._elapse(now)
        self.in_flight -= 1
        if finished:
            self._gauge.finished()
        if not ticket.work.streams:
            self._latency.ended(ticket, finished, now)
            return
        if finished and ticket.last_token_at is None:
            self._streams.first_token(ticket, now)
        self._streams.discount(ticket)

    def read(self, load: Load, now: float) -> None:
        self._elapse(now)
        if not self.load:  # The gauge takes over from wherever the other signals had come to.
            self._gauge.limit = max(self._gauge.limit, self.in_flight)
        if load != self._gauge.load and load.ours_running(self.in_flight) == self.in_flight:
            self._streams.all_running(now)
        self._gauge.read(load, self.in_flight, self._turned_away, self._busy_s)
        self._turned_away = False
        if self.load:
            self._latency.restart(self._gauge.limit, now)  # And they start from here, should it fail.
            if self.rules.max_kv_usage:
                self._kv_ceiling = kv_ceiling(load, self.rules.max_kv_usage, self.in_flight)

    def overloaded(self, now: float) -> None:
        """The engine turned a request away, so what it holds now is all that it takes."""
        self._gauge.limit = max(1, min(self._gauge.limit, self.in_flight))
        self._latency.restart(max(1, min(self._latency.limit, self.in_flight)), now)
        self._streams.most_streaming = min(self._streams.most_streaming, self.in_flight)

    def _ceilings(self) -> dict[Code, int]:
        ceilings = {}
        if self.rules.max_token_gap_s and self._gap.ceiling:
            ceilings[Code.TOKEN_GAP] = self._gap.ceiling
        if self.rules.max_kv_usage and self._kv_ceiling and self.load:
            ceilings[Code.KV_PRESSURE] = self._kv_ceiling
        return ceilings

    def _elapse(self, now: float) -> None:
        elapsed_s, self._clock = now - self._clock, now
        if self.in_flight and elapsed_s > 0:
            self._busy_s += elapsed_s
            self._gauge.elapse(elapsed_s)
            self._streams.elapse(elapsed_s)
