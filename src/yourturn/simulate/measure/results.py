"""Results, as `simulate --json` prints them. A wait runs to the first token, so only the served have one."""

import msgspec


class Waits(msgspec.Struct, kw_only=True):
    count: int  # Sent.
    completed: int
    rejected: int
    mean_wait_s: float | None
    p50_wait_s: float | None
    p95_wait_s: float | None


class UserResult(Waits):
    user: str
    light: bool


class TierResult(Waits):
    tier: str


class ReplicaResult(msgspec.Struct):
    requests: int = 0
    tokens: int = 0


class Sizing(msgspec.Struct):
    """The fewest replicas that meet the target, or else why no count does."""

    replicas: int | None
    why_not: str | None = None


class Result(Waits):
    policy: str
    causes: dict[str, int]  # Of the rejections, by reason code.
    tokens_per_s: float  # Read and generated, from the first arrival to the last token.
    duration_s: float
    eta_coverage: float | None
    forecasts: int  # That `eta_coverage` is a share of.
    cache_hit_rate: float | None  # Of prompt tokens.
    busiest_replica: float | None  # Its tokens over the mean.
    light: Waits
    tiers: list[TierResult]
    replicas: list[ReplicaResult]
    users: list[UserResult]  # Busiest first.
    target: Sizing | None = None


class Curves(msgspec.Struct):
    """Means over equal spans of time, for charts."""

    times_s: list[float]
    waiting: list[float]
    throughput: list[float]  # Tokens a second, or GPUs in use.
    service: list[list[float]]  # The same as fair order charges it: the busiest users, then all the rest.


class TraceSummary(msgspec.Struct):
    name: str
    requests: int
    users: int
    light_users: int
    duration_s: float


class Comparison(msgspec.Struct, kw_only=True):
    kind: str = "requests"
    simulated: bool = True
    trace: TraceSummary
    engine: str
    replicas: int
    target_s: float | None
    notes: list[str]
    results: list[Result]
