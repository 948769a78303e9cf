"""The server at a glance, as the API shows it."""

from enum import StrEnum

import msgspec

from yourturn.types.jobs import GpuStatus


class BackendState(StrEnum):
    """Whether a backend can take work."""

    READY = "ready"
    LOADING = "loading"
    DOWN = "down"
    STALLED = "stalled"
    DRAINING = "draining"
    DRAINED = "drained"
    STOPPED = "stopped"  # A managed engine's place for a replica, with none in it.


class MergeStatus(msgspec.Struct, frozen=True, kw_only=True):
    """Dynamic batching. Counts are since the start; `mean_size` and `fill` are of recent batches, in items.

    A request that found no company is a batch too. `splits` are batches that failed and ran again in parts.
    """

    max_size: int
    batches: int
    requests: int
    splits: int
    mean_size: float
    fill: float


class BackendStatus(msgspec.Struct, frozen=True, kw_only=True):
    """One engine address. `signal` names what sets its window; `metrics` is ok, stale, idle or none.

    The `url` of a managed replica is a name like `engine:my/model#1`, and it listens at `address`.
    """

    url: str
    address: str | None = None
    engine: str | None
    state: BackendState
    window: int
    in_flight: int
    signal: str
    metrics: str
    models: list[str]
    engine_waiting: int | None = None
    kv_usage: float | None = None
    detail: str | None = None
    merge: MergeStatus | None = None


class EngineStatus(msgspec.Struct, frozen=True, kw_only=True):
    """A managed engine, with its replicas by state. `waiting` ones have no cards yet.

    `load_s` is its learned load time. `job` is its latest job, whose log is the engine's.
    """

    name: str
    models: list[str]
    ready: int
    loading: int
    waiting: int
    leaving: int
    wanted: int
    min: int
    max: int
    load_s: float | None = None
    job: str | None = None
    detail: str | None = None


class UserStatus(msgspec.Struct, frozen=True):
    """One recently active user. Tokens count the requests that have ended."""

    user: str
    waiting: int
    running: int
    tokens_in: int
    tokens_out: int
    boosts_left: int | None = None


class TierStatus(msgspec.Struct, frozen=True):
    """One tier. A promoted ticket counts in its own."""

    tier: str
    waiting: int
    running: int


class JobsStatus(msgspec.Struct, frozen=True, kw_only=True):
    """The jobs alone. Each member of an array counts, and one that is stopping is still running."""

    waiting: int = 0
    held: int = 0
    running: int = 0
    policy: str = "fair"
    eta_coverage: float | None = None


class Status(msgspec.Struct, frozen=True, kw_only=True):
    """`waiting` and `running` count requests and jobs together, here and in `users` and `tiers`.

    `schedules` are those in force. `eta_coverage` is the share of requests' recent waits within `eta_max_s`.
    """

    waiting: int
    running: int
    backends: list[BackendStatus]
    users: list[UserStatus]
    engines: list[EngineStatus] = []
    gpus: list[GpuStatus] = []
    jobs: JobsStatus = JobsStatus()
    tiers: list[TierStatus] = []
    schedules: list[str] = []
    policy: str
    auth: str
    eta_coverage: float | None = None
    warnings: list[str] = []


class Reloaded(msgspec.Struct, frozen=True):
    """The settings file is in force. `warnings` names what needs a restart, or looks like a slip."""

    warnings: list[str] = []
