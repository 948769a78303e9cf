"""One possible future of the line, in which every job has a run time drawn from history."""

import heapq
import math
from collections.abc import Iterator
from functools import reduce
from operator import or_

from yourturn.core.jobs.job import Job, Needs
from yourturn.core.jobs.keepers import Keepers
from yourturn.core.jobs.layout import Place
from yourturn.core.jobs.pool import Pool
from yourturn.core.jobs.reservation import gone_after_s
from yourturn.core.jobs.run_times import RunTimes

_GOLDEN = (math.sqrt(5) - 1) / 2  # Its multiples fall evenly between 0 and 1.
_PASSERS = 20  # Jobs behind a blocked one that are tried for backfill.


class Play:
    """`luck`, from 0 to 1, picks the draws. A job of unknown length never ends."""

    def __init__(self, jobs: list[Job], pool: Pool, run_times: RunTimes, now: float, luck: float) -> None:
        self.waits_s: dict[Job, float] = {}
        self._pending = {job: pool.layout.reach(job.needs) for job in jobs}
        self._last, self._run_times, self._luck = jobs[-1], run_times, luck
        self._board, self._usable = pool.board.copy(), pool.usable
        self._clock_s = 0.0
        self._reserved_s: dict[Job, float] = {}
        self._ends: list[tuple[float, int, Job, Place]] = []
        for job, place in pool.running.items():
            self._runs(job, place, job.ran_s(now))

    def steps(self) -> Iterator[None]:
        wanted = reduce(or_, self._pending.values(), 0)
        while self._pending:
            yield from self._look(wanted)
            if not self._ends:
                return
            self._clock_s, _, job, place = heapq.heappop(self._ends)
            self._board.release(job, place)

    def _look(self, wanted: int) -> Iterator[None]:
        board, blocked, started = self._board, 0, []
        heads: list[Job] = []
        misfits: set[Needs] = set()
        keepers, may_pass = Keepers(), board.rules.jobs.backfill or board.rules.reserved_gpus
        passers = _PASSERS if may_pass and board.room.free & self._usable else 0
        for job, reach in self._pending.items():
            if not wanted & ~blocked and (passers := passers - 1) < 0:
                break
            if (job.needs in misfits and not reach & ~blocked) or keepers.ahead_of(job):
                continue
            if limit := board.limit(job):
                keepers.add(job, limit)
                continue
            yield
            if place := board.fit(job, self._usable, but=blocked) or (
                heads and self._pass(job, heads, misfits)
            ):
                board.book(job, place)
                self._runs(job, place, 0.0)
                started.append(job)
            elif reach & ~blocked:
                blocked |= reach
                heads.append(job)
        for job in started:
            self.waits_s[job] = self._clock_s
            del self._pending[job]

    def _pass(self, job: Job, heads: list[Job], misfits: set[Needs]) -> Place | None:
        """Where it can run now, on its team's reserve or until the blocked jobs should start."""
        if all(self._board.is_reserved_for(job, head) for head in heads):
            return self._board.fit(job, self._usable)
        expected_s = self._run_times.passing_s(job)
        if expected_s is None or not self._board.rules.jobs.backfill:
            return None
        if self._clock_s + expected_s > min(map(self._starts_s, heads)):
            return None
        if not (place := self._board.fit(job, self._usable)):
            misfits.add(job.needs)
        return place

    def _starts_s(self, head: Job) -> float:
        if head not in self._reserved_s:
            board, self._reserved_s[head] = self._board.copy(), math.inf
            for at_s, _, job, place in sorted(self._ends):
                board.release(job, place)
                if board.fit(head, self._usable):
                    self._reserved_s[head] = at_s
                    break
        return self._reserved_s[head]

    def _runs(self, job: Job, place: Place, ran_s: float) -> None:
        left_s = self._run_times.drawn_s(job, ran_s, (job.seq * _GOLDEN + self._luck) % 1)
        if (left_s := gone_after_s(job, left_s, ran_s, self._last, self._board.rules)) < math.inf:
            heapq.heappush(self._ends, (self._clock_s + left_s, job.seq, job, place))
