"""Tickets as the API shows them. Unknown is None, never 0."""

from enum import StrEnum

import msgspec

from yourturn.types.jobs import JobFacts
from yourturn.types.reasons import Reason


class State(StrEnum):
    """Where a ticket is in its life."""

    WAITING = "waiting"
    HELD = "held"
    RUNNING = "running"
    STOPPING = "stopping"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"
    EXPIRED = "expired"


class Usage(msgspec.Struct, frozen=True):
    """The tokens a request used. `estimated` is true where the engine did not report them."""

    tokens_in: int
    tokens_out: int
    estimated: bool = False


class Forecast(msgspec.Struct, frozen=True):
    """A place in line (1 is next), the expected wait from now, and the likely longest wait."""

    position: int
    eta_s: float | None
    eta_max_s: float | None


class TicketView(msgspec.Struct, frozen=True, kw_only=True):
    """One piece of work. `id` is None in a list that was read without the right to act on it.

    `score` gives a waiting ticket's points term by term, under the policy of that name. A running request's
    `phase` is `prompt` until its first token and then `generating`, or None where its tokens are not seen.
    """

    id: str | None
    kind: str
    user: str
    team: str | None
    tier: str
    state: State
    phase: str | None = None
    position: int | None = None
    eta_s: float | None = None
    eta_max_s: float | None = None
    attempts: int = 0
    exit_code: int | None = None
    reason: Reason | None = None
    name: str | None = None
    end_user: str | None = None
    model: str | None = None
    backend: str | None = None
    waited_s: float = 0.0
    ran_s: float | None = None
    usage: Usage | None = None
    max_wait_s: float | None = None
    boosted: bool = False
    promoted_to: str | None = None
    lane: str | None = None
    score: dict[str, float] | None = None
    job: JobFacts | None = None


class TicketPage(msgspec.Struct, frozen=True):
    """Tickets in order of arrival. Pass `next` as `after` to get the following page.

    In turn order there is only one page, and `total` counts all that match.
    """

    tickets: list[TicketView]
    next: str | None = None
    total: int | None = None


class LeaseUpdate(msgspec.Struct, frozen=True):
    """One line of an attached job's lease. `env` names its cards, once they are its own."""

    ticket: TicketView
    env: dict[str, str] | None = None
