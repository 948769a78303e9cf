"""The results of a pool against a fixed split, as `simulate --json` prints them."""

import msgspec

from yourturn.simulate.measure.results import Waits


class GpuHours(msgspec.Struct, kw_only=True):
    """Where the cluster's time went. They add up to all of it."""

    useful_training: float
    lost_work: float
    restarting: float
    stopping: float
    inference: float
    unused: float


class PoolCurves(msgspec.Struct):
    """Means over equal spans of time."""

    times_s: list[float]
    replicas: list[float]  # That hold cards, so also those that load or stop.
    training_gpus: list[float]
    waiting: list[float]


class Arrangement(msgspec.Struct, kw_only=True):
    gpu_hours: GpuHours
    jobs_completed: int
    job_causes: dict[str, int]  # Of the jobs that were rejected.
    preemptions: int
    loads: int
    loading_gpu_hours: float  # A part of `inference`.
    mean_replicas: float
    most_replicas: int
    requests: Waits
    p99_wait_s: float | None
    causes: dict[str, int]
    curves: PoolCurves


class ExtraWait(msgspec.Struct, kw_only=True):
    """How much later each request had its first token in the pool than in the split. Sooner counts as 0."""

    compared: int
    unserved: int
    within_2s: float | None
    p50_s: float | None
    p99_s: float | None
    max_s: float | None


class Assumed(msgspec.Struct, kw_only=True):
    min: int
    max: int
    spare: int
    idle_after_s: float
    load_s: float
    restart_s: float
    checkpoint_s: float


class PoolComparison(msgspec.Struct, kw_only=True):
    kind: str = "pool"
    simulated: bool = True
    request_trace: str
    job_trace: str
    duration_s: float
    cluster: str
    engine: str
    assumed: Assumed
    training_ratio: float | None  # Of useful GPU-hours. None where the split does no training.
    extra_wait: ExtraWait
    split: Arrangement
    pool: Arrangement
    notes: list[str]
