"""A job trace's results, as `simulate --json` prints them. A wait runs to the job's first start."""

import msgspec

from yourturn.simulate.measure.results import TierResult, Waits


class JobUserResult(Waits):
    user: str
    gpu_hours: float  # Asked for.


class JobResult(Waits):
    policy: str
    backfill: bool
    causes: dict[str, int]  # Of the rejections, by reason code.
    timed_out: int  # Of the completed: a time limit ended them.
    preemptions: int
    max_wait_s: float | None
    mean_jct_s: float | None  # From submission to the end.
    duration_s: float  # From the first submission to the last end.
    utilization: float | None
    waited: int
    forecasts: int  # Of those that waited, the ones that were given an `eta_max`.
    eta_given: float | None  # `forecasts` as a share of `waited`.
    eta_coverage: float | None  # The share of `forecasts` that started within it.
    others: Waits  # All but the heaviest user.
    tiers: list[TierResult]
    users: list[JobUserResult]  # Heaviest first.


class ClusterResults(msgspec.Struct, kw_only=True):
    cluster: str
    results: list[JobResult]  # The policies that were asked for.
    baseline: JobResult  # FIFO with backfill.


class JobTraceSummary(msgspec.Struct, kw_only=True):
    name: str
    jobs: int
    users: int
    heaviest_user: str
    gpu_hours: float
    duration_s: float
    left_out: dict[str, int]


class JobComparison(msgspec.Struct, kw_only=True):
    kind: str = "jobs"
    simulated: bool = True
    trace: JobTraceSummary
    notes: list[str]
    cluster: str
    results: list[JobResult]
    baseline: JobResult
    other_clusters: list[ClusterResults]

    @property
    def clusters(self) -> list[ClusterResults]:
        first = ClusterResults(cluster=self.cluster, results=self.results, baseline=self.baseline)
        return [first, *self.other_clusters]
