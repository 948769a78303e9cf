"""When waiting jobs will start: the line is played forward, with usual run times and with long ones."""

import heapq
import math
from collections import deque
from collections.abc import Iterator
from functools import reduce
from operator import or_
from typing import NamedTuple

from yourturn.core.jobs.job import Job
from yourturn.core.jobs.layout import Place
from yourturn.core.jobs.line import JobLine
from yourturn.core.jobs.pool import Pool
from yourturn.core.jobs.preemption import yields_to
from yourturn.core.jobs.reservation import gone_after_s
from yourturn.core.jobs.run_times import RunTimes
from yourturn.types.tickets import Forecast

_DEPTH = 200
_USUAL, _LONG = 0.5, 0.9  # Quantiles of run time.
_FIRST_MARGIN = 1.4
_ENOUGH = 20
_QUANTILE = 0.9
_STEPS_A_SLICE = 50


class Play:
    """Jobs start strictly in order on the cards that they compete for. One of unknown length never ends."""

    def __init__(self, jobs: list[Job], pool: Pool, run_times: RunTimes, now: float, quantile: float) -> None:
        self.waits_s: dict[Job, float] = {}
        self._jobs, self._run_times, self._quantile = jobs, run_times, quantile
        self._board, self._usable = pool.board.copy(), pool.usable
        self._ends: list[tuple[float, int, Job, Place]] = []
        for job, place in pool.running.items():
            self._runs(job, place, 0.0, job.ran_s(now))

    def steps(self) -> Iterator[None]:
        board, clock_s = self._board, 0.0
        pending = [(job, board.room.layout.reach(job.needs)) for job in self._jobs]
        wanted = reduce(or_, (reach for _, reach in pending), 0)
        while pending:
            blocked, at = 0, 0
            while at < len(pending) and wanted & ~blocked:
                job, reach = pending[at]
                if reach & ~blocked and not board.limit(job):
                    if place := board.fit(job, self._usable, but=blocked):
                        board.book(job, place)
                        self._runs(job, place, clock_s, 0.0)
                        self.waits_s[job] = clock_s
                        del pending[at]
                        continue
                    blocked |= reach
                at += 1
                yield
            if not self._ends:
                return
            clock_s, _, job, place = heapq.heappop(self._ends)
            board.release(job, place)

    def _runs(self, job: Job, place: Place, clock_s: float, ran_s: float) -> None:
        run_times = self._run_times
        left_s = run_times.left_s(job, ran_s, self._quantile) if run_times.is_known(job) else None
        if (left_s := gone_after_s(job, left_s, ran_s, self._jobs[-1], self._board.rules)) < math.inf:
            heapq.heappush(self._ends, (clock_s + left_s, job.seq, job, place))


class _Promise(NamedTuple):
    at: float
    long_s: float
    eta_max_s: float


class Forecasts:
    def __init__(self) -> None:
        self.held: deque[bool] = deque(maxlen=200)  # Whether each wait ended within its first eta_max.
        self._made_at = 0.0
        self._made: dict[Job, Forecast] = {}
        self._promises: dict[Job, _Promise | None] = {}
        self._ratios: deque[float] = deque(maxlen=200)
        self._margin = _FIRST_MARGIN

    def refresh(self, line: JobLine, pool: Pool, run_times: RunTimes, now: float) -> Iterator[None]:
        """The line may change between slices."""
        order = line.in_order(_DEPTH)
        yield
        jobs = [job for job in order if job in line.waiting and pool.could_run(job, pool.usable)]
        waits_s: dict[float, dict[Job, float]] = {_USUAL: {}, _LONG: {}}
        for quantile, found in waits_s.items():
            for front in _fronts(jobs, pool):
                play = Play(front, pool, run_times, now, quantile)
                for step, _ in enumerate(play.steps()):
                    if not step % _STEPS_A_SLICE:
                        yield
                found |= play.waits_s
        self._made_at, self._made = now, {}
        for position, job in enumerate(order, 1):
            usual_s, long_s = waits_s[_USUAL].get(job), waits_s[_LONG].get(job)
            promise = None
            if usual_s is None or long_s is None:
                self._made[job] = Forecast(position, None, None)
            else:
                promise = _Promise(now, long_s, max(usual_s, long_s * self._margin))
                self._made[job] = Forecast(position, usual_s, promise.eta_max_s)
            if job in line.waiting and not job.has_run:
                self._promises.setdefault(job, promise)

    def aside(self) -> "Forecasts":
        """With the same calibration, for forecasts that will not be scored."""
        other = Forecasts()
        other._margin = self._margin
        return other

    def of(self, job: Job, now: float) -> Forecast | None:
        if not (made := self._made.get(job)) or made.eta_s is None or made.eta_max_s is None:
            return made
        eta_s, eta_max_s = (
            round(max(0.0, s - (now - self._made_at)), 1) for s in (made.eta_s, made.eta_max_s)
        )
        return Forecast(made.position, eta_s, eta_max_s)

    def left(self, job: Job, now: float, *, started: bool) -> None:
        self._made.pop(job, None)
        if (promise := self._promises.pop(job, None)) and started and promise.long_s:
            self.held.append(now - promise.at <= promise.eta_max_s)
            self._ratios.append((now - promise.at) / promise.long_s)
            if len(self._ratios) >= _ENOUGH:
                self._margin = sorted(self._ratios)[int(_QUANTILE * len(self._ratios))]


def _fronts(jobs: list[Job], pool: Pool) -> list[list[Job]]:
    """The whole line, and then each front part of it that ends with a tier that can preempt something."""
    rules = pool.board.rules
    last = {job.tier: at for at, job in enumerate(jobs, 1)}
    ends = {at for tier, at in last.items() if any(yields_to(job, tier, rules) for job in pool.running)}
    return [jobs[:end] for end in sorted(ends | {len(jobs)}, reverse=True) if end]
