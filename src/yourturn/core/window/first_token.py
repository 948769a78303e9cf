"""A limit learned from our own streams: one with no first token yet is waiting inside the engine."""

import math
from dataclasses import dataclass

from yourturn.core.stats import Fading
from yourturn.core.ticket import Ticket
from yourturn.core.window.gauge import SPARE_S

# The start rate is measured over four horizons, so that one quick start proves little. A horizon and a
# half of it is allowed in: an engine that only reads prompts splits that into two batches.
_HORIZONS = 4
_ALLOWED = 1.5 / _HORIZONS
_BASELINE_LIFE_S = 60.0
_PATIENCE_S = 5.0
_REFILLS = 4
_FEW_SLOTS = range(3, 9)  # With fewer, a spare delays a newcomer too long. With more, the rate decides.
_FEW_TOKENS = 512  # One prompt batch, even on a small engine.


@dataclass(slots=True)
class _Baseline:
    """A model's best time to first token. Only a request that met no queue can confirm or raise it."""

    best_s: float = math.inf
    successor_s: float = math.inf
    confirmed_at: float | None = None

    def add(self, wait_s: float, unqueued: bool, now: float) -> float:
        """Returns the baseline, which is 0 until it is confirmed."""
        self.best_s = min(self.best_s, wait_s)
        if unqueued:
            self.successor_s = min(self.successor_s, wait_s)
            if self.confirmed_at is None:
                self.confirmed_at = now
            elif now - self.confirmed_at > _BASELINE_LIFE_S:
                self.best_s, self.successor_s, self.confirmed_at = self.successor_s, math.inf, now
        return 0.0 if self.confirmed_at is None else self.best_s


class FirstTokenLimit:
    """Keeps unstarted work to what starts within a horizon: 0.2 s plus twice the best time to first token.

    Work is counted in prompt tokens and in requests, since either can be what the engine runs short of.
    """

    def __init__(self) -> None:
        self.most_streaming = 0  # The engine has at least this many slots.
        self._unstarted: dict[Ticket, int | None] = {}  # With the streams it found, if it waited alone.
        self._unstarted_tokens = 0
        self._streaming: set[Ticket] = set()
        self._started, self._started_tokens = Fading(), Fading()
        self._baseline = _Baseline()
        self._heard_at = -math.inf
        self._horizon_s = SPARE_S
        self._quiet_since = 0.0

    @property
    def size(self) -> int:
        waiting = max(self._ready, int(_ALLOWED * self._started.total))
        return max(len(self._streaming), self.most_streaming) + waiting

    @property
    def _ready(self) -> int:
        """How many short requests may wait inside the engine, however slowly they start.

        With one, a second slot can come free before its request is there. Ollama may then fill the two
        out of order, and runs a fifth slower for as long as they stay so.
        """
        return 2 if self.most_streaming in _FEW_SLOTS else 1

    @property
    def in_flight(self) -> int:
        return len(self._unstarted) + len(self._streaming)

    @property
    def unstarted(self) -> int:
        return len(self._unstarted)

    @property
    def span_s(self) -> float:
        """Long enough for anything that has room to have started."""
        return _HORIZONS * self._horizon_s

    def admits(self, ticket: Ticket, now: float, *, slot_is_free: bool, newcomer: bool) -> bool:
        unstarted, tokens = len(self._unstarted), self._unstarted_tokens
        if not unstarted:
            return True
        if (
            unstarted + 1 <= _ALLOWED * self._started.total
            and tokens <= _ALLOWED * self._started_tokens.total
        ):
            return True
        if unstarted < self._ready and tokens + ticket.prompt_tokens <= _FEW_TOKENS:
            return True
        # When several of a small engine's slots come free together, they are refilled together.
        if slot_is_free and unstarted < _REFILLS and tokens <= max(_FEW_TOKENS, self._started_tokens.total):
            return True
        # One that is overdue may be running with its tokens held back. A newcomer is next in any case.
        if newcomer and unstarted == 1 and next(iter(self._unstarted)).ran_s(now) > self.span_s:
            return True
        # A silent engine is loading a model, or has lost a request. Only another request can tell which.
        return math.log2(max(1.0, (now - self._quiet_since) / _PATIENCE_S)) > unstarted - 1

    def elapse(self, busy_s: float) -> None:
        self._started.fade(busy_s, self.span_s)
        self._started_tokens.fade(busy_s, self.span_s)

    def sent(self, ticket: Ticket, now: float) -> None:
        if not self._unstarted:
            self._quiet_since = now
        loaded = now - self._heard_at < _PATIENCE_S
        alone = loaded and not self._unstarted
        self._unstarted[ticket] = len(self._streaming) if alone else None
        self._unstarted_tokens += ticket.prompt_tokens

    def heard(self, now: float) -> None:
        self._heard_at = self._quiet_since = now

    def first_token(self, ticket: Ticket, now: float) -> None:
        found = self._unstarted.get(ticket) if len(self._unstarted) == 1 else None
        # Engines start work in order, so whatever this one overtook is not waiting for room.
        while ticket in self._unstarted:
            self._count_start()
        self._streaming.add(ticket)
        self.most_streaming = max(self.most_streaming, len(self._streaming))

        unqueued = found is not None and found < self.most_streaming
        self._horizon_s = SPARE_S + 2 * self._baseline.add(ticket.ran_s(now), unqueued, now)

    def all_running(self, now: float) -> None:
        """The engine says that nothing waits, so it is holding overdue tokens back, as for a tool call."""
        while self._unstarted and next(iter(self._unstarted)).ran_s(now) > 2 * self._horizon_s:
            self._count_start()

    def discount(self, ticket: Ticket) -> None:
        """Stop counting a stream that has ended, or that the engine may have ended unseen."""
        self._streaming.discard(ticket)
        if ticket in self._unstarted:
            self._drop(ticket)

    def _count_start(self) -> None:
        oldest = next(iter(self._unstarted))
        self._drop(oldest)
        self._started.total += 1
        self._started_tokens.total += oldest.prompt_tokens

    def _drop(self, ticket: Ticket) -> None:
        del self._unstarted[ticket]
        self._unstarted_tokens -= ticket.prompt_tokens
