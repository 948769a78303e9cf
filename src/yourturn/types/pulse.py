"""What the dashboard and `top` read. Times are Unix times, shares run from 0 to 1, and unknown is None.

Callers share these answers, so one may be up to 18 seconds old: `at` says when it was made. `span` is `hour`
(the default: 60 steps of a minute) or `day` (96 steps of 15 minutes). A series is oldest first, its step `i`
begins at `start + i * step_s`, and its last step is still filling.
"""

import msgspec

from yourturn.types.jobs import GpuStatus
from yourturn.types.status import BackendStatus, EngineStatus, TierStatus
from yourturn.types.tickets import TicketView


class Traffic(msgspec.Struct, frozen=True, kw_only=True):
    """The requests that ended in the last `seconds`. Waits are of those that started, to within 5%.

    `missed` were refused or dropped for their deadline. `refused` is every other refusal, and `refusals`
    gives both by reason code.
    """

    seconds: float
    done: int = 0
    failed: int = 0
    refused: int = 0
    missed: int = 0
    refusals: dict[str, int] = {}
    requests_per_s: float = 0.0
    tokens_per_s: float = 0.0  # Generated.
    wait_p50_s: float | None = None
    wait_p95_s: float | None = None
    wait_p99_s: float | None = None


class Series(msgspec.Struct, frozen=True, kw_only=True):
    """`waiting` and `running` are each step's peak, with jobs. `refused` and `missed` are counts."""

    start: float
    step_s: int
    waiting: list[int | None]
    running: list[int | None]
    requests_per_s: list[float]
    tokens_per_s: list[float]
    refused: list[int]
    missed: list[int]
    wait_p50_s: list[float | None]
    wait_p95_s: list[float | None]
    wait_p99_s: list[float | None]


class Overview(msgspec.Struct, frozen=True, kw_only=True):
    """`GET /api/v1/overview?span=`. `waiting` and `running` include jobs.

    `recent` covers the last one to two minutes, and `total` the whole span.
    """

    at: float
    waiting: int
    running: int
    jobs_waiting: int
    jobs_running: int
    recent: Traffic
    total: Traffic
    series: Series
    tiers: list[TierStatus]
    backends: list[BackendStatus]
    engines: list[EngineStatus]
    warnings: list[str]


class Line(msgspec.Struct, frozen=True, kw_only=True):
    """`GET /api/v1/line?kind=&state=&user=&tier=&limit=`: running, then waiting by position, then held.

    `kind` is request, durable or job, and `state` is waiting, running or held. `limit` is 50 by default and
    at most 200 for each of running and the rest, and `total` counts all that match. Under keys, a user gets
    only their own tickets. `waiting` and `running` count everyone's, whatever the filters.
    """

    at: float
    tickets: list[TicketView]
    total: int
    waiting: int
    running: int


class Portion(msgspec.Struct, frozen=True, kw_only=True):
    """One user's or team's part. With no `name` it sums the rest: the lightest, or those not to be seen.

    `entitled` is what its weight gives it among those who used or wanted anything in the span. `series` is
    the use in each step.
    """

    name: str | None
    team: str | None = None
    weight: float | None = None
    used: float
    share: float
    entitled: float
    waiting: int
    running: int
    series: list[float]


class Division(msgspec.Struct, frozen=True, kw_only=True):
    """Heaviest first. `unit` is `tokens` (weighted, as fair order counts them) or `gpu_seconds`."""

    unit: str
    used: float
    users: list[Portion]
    teams: list[Portion]  # Empty where nobody has a team.


class Fairness(msgspec.Struct, frozen=True, kw_only=True):
    """`GET /api/v1/fairness?span=`. Under keys, a user sees their own portion and their team's."""

    at: float
    start: float
    step_s: int
    requests: Division
    gpus: Division


class Holder(msgspec.Struct, frozen=True, kw_only=True):
    """A job on a card. `id` and `name` are for its owner and admins, and under keys so is `user`."""

    id: str | None
    name: str | None
    user: str | None
    tier: str
    since: float
    engine: str | None = None
    booked_mib: int | None = None


class CardFinding(msgspec.Struct, frozen=True, kw_only=True):
    """What the doctor makes of a card's recent samples."""

    code: str
    message: str
    fix: str | None = None


class CardReport(msgspec.Struct, frozen=True, kw_only=True):
    """`utilization` (percent) and `memory_used_mib` are the recent samples, oldest first."""

    card: GpuStatus
    holders: list[Holder]
    findings: list[CardFinding]
    utilization: list[int | None]
    memory_used_mib: list[int | None]


class Stretch(msgspec.Struct, frozen=True):
    """`state` is waiting, held, running or preempted (waiting to resume). One with no `end` goes on."""

    state: str
    start: float
    end: float | None


class JobTimeline(msgspec.Struct, frozen=True, kw_only=True):
    """One job's life. `id` and `name` are for its owner and admins."""

    id: str | None
    name: str | None
    user: str
    tier: str
    gpus: int
    state: str
    stretches: list[Stretch]


class Gpus(msgspec.Struct, frozen=True, kw_only=True):
    """`GET /api/v1/gpus?span=`. `timeline` has at most 60 jobs, oldest first, and under keys a user's own.

    A job's output is at `GET /api/v1/tickets/ID/log?follow=1`.
    """

    at: float
    start: float
    sample_s: float
    cards: list[CardReport]
    timeline: list[JobTimeline]
    warnings: list[str]


class Outcome(msgspec.Struct, frozen=True):
    """What was promised on arrival, and the wait that followed."""

    at: float
    eta_s: float
    eta_max_s: float
    waited_s: float

    @property
    def held(self) -> bool:
        return self.waited_s <= self.eta_max_s


class Score(msgspec.Struct, frozen=True, kw_only=True):
    """Of the latest 200 forecasts of half a second or more. `coverage` is the share within `eta_max_s`.

    `within_2x` is the share whose wait was from half to twice `eta_s`. `bias_s` is the median of the wait
    less `eta_s`, so it is positive where forecasts are too hopeful. Errors are absolute.
    """

    count: int = 0
    target: float = 0.9
    coverage: float | None = None
    within_2x: float | None = None
    error_p50_s: float | None = None
    error_p90_s: float | None = None
    bias_s: float | None = None
    outcomes: list[Outcome] = []


class Accuracy(msgspec.Struct, frozen=True, kw_only=True):
    """`GET /api/v1/accuracy`: how good the forecasts have been since the server started."""

    at: float
    requests: Score
    jobs: Score
