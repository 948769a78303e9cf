"""Room for requests so brief that a queue of them inside the engine costs a newcomer next to nothing.

The other signals are too slow for these. They come and go between two readings of a gauge, and a trial of
latency takes hundreds of them.
"""

import math

from yourturn.core.ticket import Ticket
from yourturn.core.window.gauge import SPARE_S

_BRIEF_S = SPARE_S / 2  # The room can double before a slower request shows that it has.
_ALIKE = 2
_LAPSE_S = 1.0  # The engine may have slowed during a pause.
# A prompt may have been brief only because it was cached. A GPU reads this much in about a second.
_MOST_TEXT_BYTES = 1 << 17


class BriefLimit:
    """TCP's slow start: one more for each brief request that ran while others were turned away.

    Only a request that cannot be much larger than those may use the room. Or a flood of long ones would
    follow the brief ones into the engine's queue.
    """

    def __init__(self) -> None:
        self.limit = 0
        self.full_at = self._shown_at = -math.inf
        self._most_bytes = self._most_output = self._most_used = 0

    def covers(self, ticket: Ticket) -> bool:
        work = ticket.work
        if work.merge_key or work.size_bytes > _ALIKE * self._most_bytes:  # Merging gains from a wait.
            return False
        return not work.outputs or work.outputs * (work.max_output or math.inf) <= _ALIKE * self._most_output

    def fits(self, ticket: Ticket, held_bytes: int) -> bool:
        """Beside this many bytes of prompts in flight."""
        return held_bytes + ticket.work.text_bytes <= _MOST_TEXT_BYTES and self.covers(ticket)

    def lapse(self, now: float) -> None:
        if now - self._shown_at > _LAPSE_S:
            self.limit = self._most_used = 0

    def finished(self, ticket: Ticket, in_flight: int, now: float) -> None:
        """`in_flight` still counts this one."""
        if ticket.ran_s(now) > _BRIEF_S:
            self.limit //= 2
            self._most_bytes = self._most_output = self._most_used = 0
            return
        self._shown_at, self._most_used = now, max(self._most_used, in_flight)
        self._most_bytes = max(self._most_bytes, ticket.work.size_bytes)
        self._most_output = max(self._most_output, ticket.usage.tokens_out if ticket.usage else 0)
        if ticket.ran_s(self.full_at) >= 0 and self.limit < 2 * self._most_used and self.covers(ticket):
            self.limit = max(self.limit, in_flight) + 1
