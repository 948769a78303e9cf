"""Adds up one run of requests and jobs together. Cards are counted only within its span."""

import math
from array import array
from collections import Counter

from yourturn.core.jobs.job import Job
from yourturn.simulate.call import Call
from yourturn.simulate.jobs.machines import Spent
from yourturn.simulate.measure.groups import rounded
from yourturn.simulate.measure.histogram import Histogram
from yourturn.simulate.measure.pool_results import Arrangement, GpuHours, PoolCurves
from yourturn.simulate.measure.results import Waits
from yourturn.simulate.measure.timeline import Timeline
from yourturn.types.tickets import State

_REPLICAS, _INFERENCE, _TRAINING, _WAITING = range(4)


class PoolTally:
    def __init__(self, requests: int, gpus: int, span_s: float) -> None:
        self.gpus, self.span_s = gpus, span_s
        self.waits = array("f", [math.inf]) * requests  # In the trace's order. Infinite if not served.
        self.spent = Spent()
        self.job_causes: Counter[str] = Counter()
        self._causes: Counter[str] = Counter()
        self._served = Histogram()
        self._timeline = Timeline(_WAITING + 1, span_s / 2 + 1e-6)  # So that the span fills its buckets.
        self._levels, self._totals, self._since = [0.0] * _WAITING, [0.0] * _WAITING, 0.0
        self._completed = self._preemptions = self._loads = self._most_replicas = 0
        self._loading_gpu_s = 0.0

    def add(self, call: Call) -> None:
        until = min(self.span_s, call.first_token_at or call.refused_at or call.at)
        self._timeline.spread(_WAITING, call.at, until, until - call.at)
        if call.reason:
            self._causes[str(call.reason)] += 1
        elif call.first_token_at:
            self.waits[call.number] = wait_s = call.first_token_at - call.at
            self._served.add(wait_s)

    def job_changed(self, job: Job) -> None:
        self._preemptions += job.state is State.STOPPING
        self._completed += job.ended and job.has_run

    def loads_from(self, now: float, load_s: float, gpus: float) -> None:
        self._loads += 1
        self._loading_gpu_s += gpus * max(0.0, min(load_s, self.span_s - now))

    def inference_holds(self, replicas: int, gpus: float, now: float) -> None:
        self._move_to(now)
        self._levels[_REPLICAS], self._levels[_INFERENCE] = replicas, gpus
        self._most_replicas = max(self._most_replicas, replicas)

    def training_holds(self, gpus: float, now: float) -> None:
        self._move_to(now)
        self._levels[_TRAINING] = gpus

    def result(self) -> Arrangement:
        spent, served, timeline, inference = (
            self.spent,
            self._served,
            self._timeline,
            self._totals[_INFERENCE],
        )
        training = spent.useful + spent.lost + spent.restarting + spent.stopping
        return Arrangement(
            gpu_hours=GpuHours(
                useful_training=_hours(spent.useful),
                lost_work=_hours(spent.lost),
                restarting=_hours(spent.restarting),
                stopping=_hours(spent.stopping),
                inference=_hours(inference),
                unused=_hours(self.gpus * self.span_s - training - inference),
            ),
            jobs_completed=self._completed,
            job_causes=dict(self.job_causes.most_common()),
            preemptions=self._preemptions,
            loads=self._loads,
            loading_gpu_hours=_hours(self._loading_gpu_s),
            mean_replicas=round(self._totals[_REPLICAS] / self.span_s, 3),
            most_replicas=self._most_replicas,
            requests=Waits(
                count=len(self.waits),
                completed=served.count,
                rejected=len(self.waits) - served.count,
                mean_wait_s=rounded(served.mean()),
                p50_wait_s=rounded(served.percentile(0.5)),
                p95_wait_s=rounded(served.percentile(0.95)),
            ),
            p99_wait_s=rounded(served.percentile(0.99)),
            causes=dict(self._causes.most_common()),
            curves=PoolCurves(timeline.times(), *map(timeline.rates, (_REPLICAS, _TRAINING, _WAITING))),
        )

    def _move_to(self, now: float) -> None:
        since, self._since = self._since, min(now, self.span_s)
        for column, level in enumerate(self._levels):
            amount = level * (self._since - since)
            self._totals[column] += amount
            self._timeline.spread(column, since, self._since, amount)


def _hours(seconds: float) -> float:
    return round(seconds / 3600, 4) + 0.0  # Never -0.0.
