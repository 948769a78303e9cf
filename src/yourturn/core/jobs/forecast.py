"""When waiting jobs will start: the line is played forward a few times, with run times drawn from history.

Giving every job its usual run time would not do: of many that run, the first to end is early.
"""

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from yourturn.core.jobs.job import Job
from yourturn.core.jobs.line import JobLine
from yourturn.core.jobs.play import Play
from yourturn.core.jobs.pool import Pool
from yourturn.core.jobs.preemption import yields_to
from yourturn.core.jobs.run_times import RunTimes
from yourturn.types.pulse import Outcome
from yourturn.types.tickets import Forecast

_PLAYS = 3
_FIRST_MARGIN = 1.4
_ENOUGH = 20
_QUANTILE = 0.9
_STEPS_A_SLICE = 50


class _Promise(NamedTuple):
    at: float
    eta_s: float
    long_s: float
    eta_max_s: float


class Forecasts:
    def __init__(self) -> None:
        self.outcomes: deque[Outcome] = deque(maxlen=200)
        self._made_at = 0.0
        self._made: dict[Job, Forecast] = {}
        self._promises: dict[Job, _Promise | None] = {}
        self._ratios: deque[float] = deque(maxlen=200)
        self._margin = _FIRST_MARGIN

    def refresh(
        self, order: list[Job], line: JobLine, pool: Pool, run_times: RunTimes, now: float
    ) -> Iterator[None]:
        """For the line's front, in this order. The line may change between slices."""
        yield
        jobs = [job for job in order if job not in pool.running and pool.could_run(job, pool.usable)]
        plays: list[dict[Job, float]] = [{} for _ in range(_PLAYS)]
        for number, found in enumerate(plays):
            for front in _fronts(jobs, pool):
                play = Play(front, pool, run_times, now, number / _PLAYS)
                for step, _ in enumerate(play.steps()):
                    if not step % _STEPS_A_SLICE:
                        yield
                found |= play.waits_s
        self._made_at, self._made = now, {}
        for position, job in enumerate(order, 1):
            waits_s = sorted(found.get(job, math.inf) for found in plays)
            usual_s, long_s, promise = waits_s[_PLAYS // 2], waits_s[-1], None
            if long_s == math.inf:
                self._made[job] = Forecast(position, None, None)
            else:
                promise = _Promise(now, usual_s, long_s, max(usual_s, long_s * self._margin))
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
            self.outcomes.append(Outcome(now, promise.eta_s, promise.eta_max_s, now - promise.at))
            self._ratios.append((now - promise.at) / promise.long_s)
            if len(self._ratios) >= _ENOUGH:
                self._margin = sorted(self._ratios)[int(_QUANTILE * len(self._ratios))]


def _fronts(jobs: list[Job], pool: Pool) -> list[list[Job]]:
    """The whole line, and then each front part of it that ends with a tier that can preempt something."""
    rules = pool.board.rules
    last = {job.tier: at for at, job in enumerate(jobs, 1)}
    ends = {at for tier, at in last.items() if any(yields_to(job, tier, rules) for job in pool.running)}
    return [jobs[:end] for end in sorted(ends | {len(jobs)}, reverse=True) if end]
