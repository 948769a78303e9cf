"""The ticket and its lifecycle."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Literal, NamedTuple

from yourturn.core.rules import Share
from yourturn.types.reasons import Reason
from yourturn.types.tickets import Forecast, State, Usage

if TYPE_CHECKING:
    from yourturn.core.merge.bundle import Bundle
    from yourturn.core.merge.faults import Cohort

LIFECYCLE: dict[State, set[State]] = {
    State.WAITING: {State.RUNNING, State.HELD, State.FAILED, State.CANCELLED, State.EXPIRED},
    State.HELD: {State.WAITING, State.FAILED, State.CANCELLED, State.EXPIRED},
    State.RUNNING: {State.WAITING, State.STOPPING, State.DONE, State.FAILED, State.CANCELLED},
    State.STOPPING: {State.WAITING, State.DONE, State.FAILED, State.CANCELLED},
    State.DONE: set(),
    State.FAILED: set(),
    State.CANCELLED: set(),
    State.EXPIRED: set(),
}

WorkKind = Literal["stream", "reply", "embedding", "job"]


class Mark(NamedTuple):
    """A point in a prompt: a hash of everything up to it, and how many bytes that is."""

    digest: int
    size: int


class Verdict(NamedTuple):
    """On a forecast: the wait less its eta, and whether the wait was within its eta_max."""

    error_s: float
    held: bool


class Group(NamedTuple):
    """Tickets with the same claim on a backend's capacity. One that is blocked holds up no other group."""

    tier: str
    lane: str | None
    shape: Hashable = None  # Of a job.


_group = lru_cache(Group)  # Asked for several times a request, and slower to make than to find.


@dataclass(frozen=True, slots=True)
class Work:
    """What can be known of a request before it runs, without tokenizing it."""

    model: str | None = None
    api: str = "openai"  # A family of routes, or the pattern of one of a backend's own paths.
    size_bytes: int = 0
    text_bytes: int = 0  # What the prompt is estimated from. 0 for work that has no tokens.
    outputs: int = 1  # Sequences to generate: `n` times the prompts in the body. 0 for embeddings.
    max_output: int | None = None  # Tokens per sequence, where the caller set a limit.
    streams: bool = False  # Whether its tokens will be seen as they come.
    prefix: tuple[Mark, ...] = ()
    merge_key: str | None = None  # The same, in any process, for requests that may run as one.
    items: int = 1  # Inputs to embed, or rows of a tensor. Counted only where there is a key.
    trace_id: str | None = None  # From the caller's `traceparent`.


@dataclass(slots=True, eq=False)
class Ticket:
    """One piece of work. Its creator fills the first group of fields, and the scheduler the rest."""

    id: str
    user: str
    work: Work
    end_user: str | None = None
    max_wait_s: float | None = None
    name: str | None = None
    submitter: str | None = None  # The user of the proxy key that spoke for `user`.
    asked_tier: str | None = None
    wants_boost: bool = False
    durable: bool = False  # It is in the store, which also gives its `arrived_at` and its deadline.

    state: State = State.WAITING
    reason: Reason | None = None  # Why it ended, unless it ended well.
    retry_after_s: float | None = None  # Where the cause of a refusal says better than the backlog.
    seq: int = 0  # Order of arrival.
    team: str | None = None
    shares: tuple[Share, ...] = ()
    model: str | None = None  # Of its line.
    backend: str | None = None
    attempts: int = 0

    tier: str = "standard"  # Its own, a boost included.
    standing: str = "standard"  # The tier that it waits in: its own, or a higher one by promotion.
    boosted_to: str | None = None
    promoted_to: str | None = None
    spare: bool = False
    lane: str | None = None

    arrived_at: float = 0.0
    deadline_at: float = 0.0
    has_deadline: bool = False  # Its caller's or its tier's, as against the bound on every wait.
    promoted_at: float | None = None
    started_at: float | None = None
    first_token_at: float | None = None
    last_token_at: float | None = None  # Of those that have been noted.
    ended_at: float | None = None

    prompt_tokens: int = 0  # Estimated.
    tokens_out: int = 0  # Seen so far.
    size: float = 1.0  # Tokens in and out, as guessed on arrival.
    cost: float = 0.0  # In weighted tokens: expected while it waits, charged once it runs.
    usage: Usage | None = None
    gpu_s: float = 0.0  # Its part of a managed engine's cards. Meaningless while it runs.
    slow_reader: bool = False  # Its pace is its caller's, so it says nothing of the engine's.
    promise: Forecast | None = None  # Made on arrival, to be scored when it starts.
    verdict: Verdict | None = None  # On that promise.
    shown: bool = False  # Its caller has seen output, so it cannot run again.
    recalled: bool = False  # From a backend that has stalled. The driver must stop it and `give_up`.
    moved: bool = False  # It has had its one retry after a stall.
    aborted: bool = False  # It is recalled not for a stall, but to make room.
    aborts: int = 0
    aborts_caused: int = 0
    next_abort_at: float = 0.0
    bundle: "Bundle | None" = None  # While it runs merged with others,
    part: float = 1.0  # and its part of their time on the engine.
    cohort: "Cohort | None" = None  # Once a bundle has failed with it inside.
    unnoted_tokens: int = 0  # Of `tokens_out`: those that the window and the shares have yet to hear of,
    unnoted_until: float = 0.0  # and when the last of them came.

    @property
    def caller(self) -> str | None:
        """Who takes turns within its user's share. Live requests do not wait behind durable ones."""
        return f"{self.end_user or ''}\n" if self.durable else self.end_user

    @property
    def group(self) -> Group:
        return _group(self.tier, self.lane)

    @property
    def kind(self) -> WorkKind:
        return "embedding" if not self.work.outputs else "stream" if self.work.streams else "reply"

    @property
    def allowed_s(self) -> float:
        return self.deadline_at - self.arrived_at

    @property
    def has_run(self) -> bool:
        return self.started_at is not None

    @property
    def ended(self) -> bool:
        return not LIFECYCLE[self.state]

    def move_to(self, state: State) -> None:
        if state not in LIFECYCLE[self.state]:
            raise RuntimeError(f"ticket {self.id} cannot go from {self.state} to {state}")
        self.state = state

    def ran_s(self, now: float) -> float:
        return 0.0 if self.started_at is None else now - self.started_at

    def engine_s(self, now: float) -> float:
        return self.ran_s(now) * self.part
