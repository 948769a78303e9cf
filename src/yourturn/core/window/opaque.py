"""What our own requests show of one model on one backend. On Ollama, each model has its own slots."""

from collections import Counter

from yourturn.core.stats import Idle
from yourturn.core.ticket import Ticket
from yourturn.core.window.brief import BriefLimit
from yourturn.core.window.first_token import FirstTokenLimit
from yourturn.core.window.latency import LatencyLimit

_FASTEST_TOKEN_S = 0.0002
_HELD_TOKENS = 4


class OpaqueLimit:
    """Streams follow the first-token rule. Whatever shows nothing until it ends follows the latency rule."""

    def __init__(self, first_limit: int) -> None:
        self.streams = FirstTokenLimit()
        self.latency = LatencyLimit(first_limit)
        self.brief = BriefLimit()
        self.streamed_last = True
        self._users: Counter[str] = Counter()
        self._holding_back: set[str] = set()  # Users whose last stream came all at once, as tool calls can.
        self._holding_since: Idle[str] = Idle(keep_s=3600, most=1000)
        self._clock = 0.0

    @property
    def in_flight(self) -> int:
        return self.streams.in_flight + self.latency.in_flight

    @property
    def size(self) -> int:
        return self.streams.size if self.streamed_last else self.latency.limit

    def shows_tokens(self, ticket: Ticket) -> bool:
        return ticket.work.streams and ticket.user not in self._holding_back

    def is_brief(self, ticket: Ticket) -> bool:
        return not self.shows_tokens(ticket) and self.brief.fits(ticket, self.latency.text_bytes)

    def admits(self, ticket: Ticket, now: float) -> bool:
        self._elapse(now)
        slot_is_free = self.in_flight < self.streams.most_streaming
        if self.shows_tokens(ticket):
            return self.streams.admits(
                ticket, now, slot_is_free=slot_is_free, newcomer=ticket.user not in self._users
            )
        return slot_is_free or self.latency.in_flight < self.latency.limit

    def sent(self, ticket: Ticket, now: float) -> None:
        self._elapse(now)
        self.brief.lapse(now)
        self._users[ticket.user] += 1
        self.streamed_last = self.shows_tokens(ticket)
        if self.streamed_last:
            self.streams.sent(ticket, now)
        else:
            has_more_room = self.brief.limit > self.latency.limit and self.is_brief(ticket)
            self.latency.sent(ticket, now, binds=not has_more_room)

    def tokens(self, ticket: Ticket, now: float) -> None:
        self.streams.heard(now)
        if ticket.last_token_at is None and ticket not in self.latency:
            self._elapse(now)
            self.streams.first_token(ticket, now)

    def ended(self, ticket: Ticket, finished: bool, now: float) -> None:
        self._elapse(now)
        self._users[ticket.user] -= 1
        if not self._users[ticket.user]:
            del self._users[ticket.user]
        if finished and ticket.work.streams:
            self._note_pace(ticket, now)
        if ticket in self.latency:
            if finished:
                self.brief.finished(ticket, self.latency.in_flight, now)
            self.latency.ended(ticket, finished, now)
            return
        if finished and ticket.last_token_at is None:
            self.streams.first_token(ticket, now)
        self.streams.discount(ticket)

    def _note_pace(self, ticket: Ticket, now: float) -> None:
        tokens = ticket.usage.tokens_out if ticket.usage else 0
        if tokens < _HELD_TOKENS:
            return
        shown_s = now - (ticket.first_token_at or now)
        if shown_s < min(tokens * _FASTEST_TOKEN_S, ticket.ran_s(now) / 20):
            self._holding_back.add(ticket.user)
            self._holding_since.rest(ticket.user, now)
        else:
            self._holding_back.discard(ticket.user)
        self._holding_back.difference_update(self._holding_since.expired(now))

    def _elapse(self, now: float) -> None:
        elapsed_s, self._clock = now - self._clock, now
        if self.in_flight and elapsed_s > 0:
            self.streams.elapse(elapsed_s)
