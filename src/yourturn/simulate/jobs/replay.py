"""A job trace through the real scheduler, in virtual time.

True run times stay here: the scheduler learns of one only when its job ends. A preempted job takes its whole
grace to save, does no work meanwhile, and goes on from where it was.
"""

import heapq
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from yourturn.core.jobs.job import Card, Cause, Ending, Job, Needs, Node
from yourturn.core.jobs.scheduler import JobScheduler
from yourturn.core.rules import Rules
from yourturn.simulate.jobs.row import JobRow, Outcome
from yourturn.types.errors import Refused
from yourturn.types.tickets import Forecast, State

_GIVE_UP_S = 366 * 86400  # With nothing running or to come, no schedule will let the rest start after this.


class Cluster(NamedTuple):
    nodes: int
    gpus: int
    gpu_type: str | None = None
    memory_mib: int = 81920

    def node(self, number: int) -> Node:
        cards = (Card(f"{number}.{at}", self.gpu_type or "GPU", self.memory_mib) for at in range(self.gpus))
        return Node(str(number), tuple(cards), 0, 0)

    def needs(self, row: JobRow) -> Needs:
        """A job larger than a node takes whole nodes."""
        nodes = max(1, math.ceil(row.gpus / self.gpus))
        gpu_type = row.gpu_type if self.gpu_type else None
        return Needs(min(row.gpus, self.gpus), row.vram_mib if row.gpus == 1 else 0, gpu_type, nodes=nodes)


@dataclass(slots=True)
class _Truth:
    row: JobRow
    left_s: float
    promise: Forecast | None = None
    end: "_End | None" = None


class _End(NamedTuple):
    at: float
    seq: int
    ending: Ending
    job: Job


def replay(
    rows: Iterable[JobRow],
    rules: Rules,
    cluster: Cluster,
    changes: Iterable[tuple[float, Rules]] = (),
    forecast_every: int = 1,
) -> Iterator[Outcome]:
    """`rows` and `changes` are in order of time. A job that never starts has the outcome `waiting`.

    Forecasts cost far more than the rest, so on a long trace only one in `forecast_every` waits need get one.
    """
    return _Replay(rules, cluster, forecast_every).run(iter(rows), iter(changes))


class _Replay:
    def __init__(self, rules: Rules, cluster: Cluster, forecast_every: int) -> None:
        self._sampled = itertools.cycle([True] + [False] * (forecast_every - 1))
        self._cluster = cluster
        self._scheduler = JobScheduler(rules)
        self._truths: dict[Job, _Truth] = {}
        self._ends: list[_End] = []
        self._count = 0

    def run(self, rows: Iterator[JobRow], changes: Iterator[tuple[float, Rules]]) -> Iterator[Outcome]:
        scheduler, row, change = self._scheduler, next(rows, None), next(changes, None)
        now = active_at = row.submit_s if row else 0.0
        scheduler.set_nodes([self._cluster.node(number) for number in range(self._cluster.nodes)], now)
        while row or scheduler.open:
            busy_at = min(row.submit_s if row else math.inf, self._ends[0].at if self._ends else math.inf)
            now = max(now, min(busy_at, scheduler.due_at, change[0] if change else math.inf))
            if busy_at < math.inf:
                active_at = now
            elif now > active_at + _GIVE_UP_S:
                break
            while change and change[0] <= now:
                scheduler.configure(change[1], now)
                change = next(changes, None)
            while self._ends and self._ends[0].at <= now:
                end = heapq.heappop(self._ends)
                if (truth := self._truths.get(end.job)) and truth.end is end:
                    scheduler.ended(end.job, end.ending, now)
            arrivals = []
            while row and row.submit_s <= now:
                try:
                    arrivals.append(self._submit(row, now))
                except Refused as refusal:
                    yield Outcome(row, State.FAILED, reason=refusal.reason)
                row = next(rows, None)
            yield from self._advance(now)
            self._promise(
                [job for job in arrivals if job.state is State.WAITING and next(self._sampled)], now
            )
        for job, truth in self._truths.items():
            yield Outcome(truth.row, job.state, reason=scheduler.outlook(job, active_at)[1])

    def _submit(self, row: JobRow, now: float) -> Job:
        self._count += 1
        job = Job(
            str(self._count),
            row.user,
            needs=self._cluster.needs(row),
            asked_tier=row.tier,
            label=row.name,
            estimate_s=row.estimate_s,
            time_limit_s=row.time_limit_s,
            preemptible=row.preemptible,
        )
        self._scheduler.admit(job, now)
        self._scheduler.add(job, now)
        self._truths[job] = _Truth(row, row.run_s)
        return job

    def _advance(self, now: float) -> Iterator[Outcome]:
        while True:
            for job in self._scheduler.advance(now):
                if job.ended:
                    yield self._outcome(job, now)
                elif job.state is not State.WAITING:
                    self._set_end(job, now)
            if self._scheduler.due_at > now:
                return

    def _set_end(self, job: Job, now: float) -> None:
        truth = self._truths[job]
        if job.state is State.STOPPING:
            truth.left_s -= job.ran_s(now)
            after_s, ending = job.grace_s, Ending(Cause.STOPPED, 0)
        elif job.time_limit_s is not None and truth.left_s > job.time_limit_s:
            after_s, ending = job.time_limit_s, Ending(Cause.TIME_LIMIT)
        else:
            after_s, ending = truth.left_s, Ending(Cause.EXITED, 0)
        self._count += 1
        truth.end = _End(now + after_s, self._count, ending, job)
        heapq.heappush(self._ends, truth.end)

    def _promise(self, jobs: list[Job], now: float) -> None:
        if jobs:
            for _ in self._scheduler.foresee(now):
                pass
        for job in jobs:
            self._truths[job].promise = self._scheduler.forecast(job, now)

    def _outcome(self, job: Job, now: float) -> Outcome:
        truth = self._truths.pop(job)
        if job.first_started_at is None:
            return Outcome(truth.row, job.state, reason=job.reason)
        wait_s, jct_s = job.first_started_at - job.arrived_at, now - job.arrived_at
        return Outcome(truth.row, job.state, wait_s, jct_s, truth.promise, job.preemptions, job.reason)
