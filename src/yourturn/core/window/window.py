"""One backend's window: the best signal that it has, under its guards.

An engine's own queue is first come, first served, so order is lost for whatever waits there. The
window keeps that queue nearly empty and the engine's batch full.
"""

from collections import defaultdict

from yourturn.core.rules import BackendRules
from yourturn.core.ticket import Ticket
from yourturn.core.window.capacity import Capacity
from yourturn.core.window.gauge import GaugeLimit, Load
from yourturn.core.window.guards import SpareGuard, TokenGapGuard, kv_ceiling
from yourturn.core.window.opaque import OpaqueLimit
from yourturn.types.reasons import Code

_FIRST_LIMIT = 4
_STRETCH = 8  # One request in this many may be over a learned limit, to stay with its cache.


class Window:
    def __init__(self, rules: BackendRules) -> None:
        self.rules = rules
        self.slots: int | None = None  # As the engine reports them.
        self.is_divided = False  # By reserves or lanes, whose shares are of a capacity that must be found.
        self.in_flight = 0
        self.spare = SpareGuard()
        self._capacity = Capacity()
        self._stretched: set[Ticket] = set()
        self._gauge = GaugeLimit(_FIRST_LIMIT)
        self._models: defaultdict[str | None, OpaqueLimit] = defaultdict(lambda: OpaqueLimit(_FIRST_LIMIT))
        self._last_model: str | None = None
        self._gap = TokenGapGuard()
        self._kv_ceiling: int | None = None
        self._turned_away = False  # Since the last reading.
        self._clock = 0.0
        self._busy_s = 0.0  # A clock that stops while nothing runs, so an idle spell ages nothing.

    @property
    def fixed(self) -> int | None:
        return self.rules.concurrency or self.slots

    @property
    def capacity(self) -> int | None:
        """How many requests run at once when the engine is full, if that is known."""
        return self.fixed or self._capacity.known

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
        return "first_token" if self._models[self._last_model].streamed_last else "latency"

    @property
    def size(self) -> int:
        in_use = [
            model for name, model in self._models.items() if model.in_flight or name == self._last_model
        ]
        learned = self._gauge.limit if self.load else max(1, sum(model.size for model in in_use))
        learned = max(learned, sum(model.brief.limit for model in in_use))
        return min([self.fixed or learned, *self._ceilings().values()])

    def guard(self) -> Code | None:
        """The guard that holds the window shut, if one does."""
        if not (self._gap.ceiling or self._kv_ceiling):
            return None
        return next((code for code, most in self._ceilings().items() if self.in_flight >= most), None)

    def admits(self, ticket: Ticket, now: float) -> bool:
        if not self.in_flight and ticket.model in self._models:
            return True
        self._elapse(now)
        if self.guard():
            return False
        if fixed := self.fixed:
            return self.in_flight < fixed
        if self._has_room(ticket, now):
            return True
        self._note_full(ticket, now)
        return False

    def can_stretch(self) -> bool:
        return not self.fixed and not self.guard() and len(self._stretched) <= self.in_flight // _STRETCH

    def share_binds(self, now: float) -> None:
        """Work is being held to its share of `capacity`."""
        self._capacity.holds_back(now)

    def sent(self, ticket: Ticket, now: float) -> None:
        self._elapse(now)
        if ticket.work.prefix and not self.fixed and not self._has_room(ticket, now):
            self._stretched.add(ticket)
        self.in_flight += 1
        self.spare.running += ticket.spare
        self._last_model = ticket.model
        self._models[ticket.model].sent(ticket, now)

    def tokens(self, ticket: Ticket, count: int, tier_gap_s: float | None, now: float) -> None:
        """Tokens have come. `ticket.last_token_at` still tells when the ones before them did."""
        self._models[ticket.model].tokens(ticket, now)
        if ticket.last_token_at is None:
            self._stretched.discard(ticket)
        elif not ticket.slow_reader:
            gap_s = (ticket.unnoted_until or now) - ticket.last_token_at
            max_gap_s = self.rules.max_token_gap_s
            if max_gap_s:
                self._gap.observe(gap_s, count, max_gap_s, self.in_flight, now)
            if not ticket.spare:
                self.spare.observe(gap_s, count, tier_gap_s or max_gap_s, now)

    def reader_lags(self, ticket: Ticket) -> None:
        self._models[ticket.model].streams.discount(ticket)

    def ended(self, ticket: Ticket, finished: bool, now: float) -> None:
        """Only a request that `finished` is evidence: a quick failure must not look like spare capacity."""
        self._elapse(now)
        self.in_flight -= 1
        self.spare.running -= ticket.spare
        self._stretched.discard(ticket)
        if finished:
            self._gauge.finished()
        (model := self._models[ticket.model]).ended(ticket, finished, now)
        if self.is_divided:
            model.brief.limit = 0

    def read(self, load: Load, now: float) -> None:
        self._elapse(now)
        if not self.load:  # The gauge takes over from wherever the other signals had come to.
            self._gauge.limit = max(self._gauge.limit, self.in_flight)
        all_running = load != self._gauge.load and load.ours_running(self.in_flight) == self.in_flight
        self._gauge.read(load, self.in_flight, self._turned_away, self._busy_s)
        self._turned_away = False
        if not self.load:
            return
        for model in self._models.values():
            model.latency.restart(self._gauge.limit, now)  # And they start from here, should it fail.
            if all_running:
                model.streams.all_running(now)
        if self.rules.max_kv_usage:
            self._kv_ceiling = kv_ceiling(load, self.rules.max_kv_usage, self.in_flight)

    def overloaded(self, ticket: Ticket, now: float) -> None:
        """The engine turned a request away, so what it holds now is all that it takes."""
        self._gauge.limit = max(1, min(self._gauge.limit, self.in_flight))
        model = self._models[ticket.model]
        model.latency.restart(max(1, min(model.latency.limit, model.in_flight)), now)
        model.brief.limit = 0
        model.streams.most_streaming = min(model.streams.most_streaming, model.in_flight)

    def restarted(self) -> None:
        """The engine has been away, and may be back with fewer slots."""
        self._capacity = Capacity()
        for model in self._models.values():
            model.streams.most_streaming = model.brief.limit = 0

    def _has_room(self, ticket: Ticket, now: float) -> bool:
        model = self._models[ticket.model]
        model.brief.lapse(now)
        if model.latency.in_flight < model.brief.limit and model.is_brief(ticket):
            return True
        if load := self.load:
            under_limit = self.in_flight < self._gauge.limit
            self._turned_away |= not under_limit
            if not model.shows_tokens(ticket):
                return under_limit
            # A gauge may be seconds old, and is blind to prompt sizes. Our own streams are neither, so
            # they set the pace, and the gauge's limit binds them only while it shows a queue.
            if load.waiting and not under_limit:
                return False
        return model.admits(ticket, now)

    def _note_full(self, ticket: Ticket, now: float) -> None:
        model, load = self._models[ticket.model], self.load
        model.brief.full_at = now
        if model.shows_tokens(ticket):
            running = self.in_flight - model.streams.unstarted
        elif load:
            running = load.ours_running(self.in_flight) if load.waiting else 0
        else:
            running = self.in_flight if model.latency.tested else 0
        self._capacity.full(running, max(1.0, model.streams.span_s), now)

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
