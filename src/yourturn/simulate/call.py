"""One request in a simulation."""

from dataclasses import KW_ONLY, dataclass

from yourturn.core.ticket import Mark, Ticket, Work
from yourturn.simulate.engine import EngineSpec
from yourturn.simulate.traces.trace import BLOCK_TOKENS
from yourturn.types.tickets import Forecast

_BYTES_PER_TOKEN = 4


@dataclass(slots=True, eq=False)
class Call:
    """A request to make and, after the run, what became of it."""

    at: float
    user: str
    tokens_in: int
    tokens_out: int  # With 0, its prompt is read and it ends.
    streams: bool = True
    direct: bool = False  # Sent straight to an engine.
    _: KW_ONLY
    tier: str | None = None
    max_wait_s: float | None = None
    blocks: tuple[int, ...] = ()  # The ids of its prompt's blocks, for the prefix cache.
    number: int = 0  # Its place in the trace.

    ticket: Ticket | None = None
    forecast: Forecast | None = None  # Given on arrival, if it had to wait.
    dispatched_at: float | None = None
    replica: int | None = None
    cached_tokens: int = 0
    generated: int = 0
    first_token_at: float | None = None
    ended_at: float | None = None  # Only if it was served.
    refused_at: float | None = None
    reason: str | None = None  # The code that it was refused, shed or expired with.

    def fits(self, spec: EngineSpec) -> bool:
        return self.tokens_in + self.tokens_out <= spec.pool_tokens

    def new_ticket(self, ticket_id: str) -> Ticket:
        """With only what a gateway could know, so not the length of the reply."""
        size = max(1, self.tokens_in) * _BYTES_PER_TOKEN
        prefix = tuple(
            Mark(block, min(size, count * BLOCK_TOKENS * _BYTES_PER_TOKEN))
            for count, block in enumerate(self.blocks, 1)
        )
        outputs = min(1, self.tokens_out)
        work = Work(size_bytes=size, text_bytes=size, outputs=outputs, streams=self.streams, prefix=prefix)
        return Ticket(ticket_id, self.user, work, max_wait_s=self.max_wait_s, asked_tier=self.tier)
