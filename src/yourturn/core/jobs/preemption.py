"""Which running jobs to stop for a more important one."""

import math
from collections.abc import Callable

from yourturn.core.jobs.board import Board
from yourturn.core.jobs.job import Job
from yourturn.core.jobs.layout import Place
from yourturn.core.jobs.pool import Pool
from yourturn.core.rules import Rules


def yields_to(job: Job, tier: str, rules: Rules) -> bool:
    """By their own tiers: promotion gives no right to preempt, and no shelter from it."""
    return (
        job.preemptible and not job.sheltered and rules.levels.get(job.tier, -1) < rules.levels.get(tier, -1)
    )


class Eviction:
    def __init__(self, pool: Pool, now: float) -> None:
        self._pool, self._now, self._rules = pool, now, pool.board.rules
        self.more_at = math.inf  # When a job that a waiting tier could preempt will have had its `min_run`.
        self.board = self._without([job for job in pool.running if job.stop], pool.board)
        self._cases: dict[str, tuple[list[Job], Board]] = {}

    def promise(self, job: Job, place: Place) -> None:
        """Keep for this job what the stopping ones will leave."""
        self.board.book(job, place)
        self._cases.clear()

    def at_most(self, tier: str) -> Board:
        """The pool with every job gone that this tier may preempt now."""
        return self._case(tier)[1]

    def gone_for(self, tier: str) -> set[Job]:
        """The jobs that `at_most` leaves out."""
        return {*self._case(tier)[0], *(job for job in self._pool.running if job.stop)}

    def after(self, victims: list[Job]) -> Board:
        return self._without(victims, self.board)

    def cheapest(self, tier: str, fit: Callable[[Board], Place | None]) -> list[Job]:
        """Who must go for a job to fit, if that is enough: lowest tier first, then least work lost."""
        candidates, board = self._case(tier)
        if not candidates or not fit(board):
            return []
        trial, places = board.copy(), self._pool.running

        def spare(jobs: list[Job]) -> list[Job]:
            """Put back all that can be. Halving finds a few victims among hundreds in a few tries."""
            for job in jobs:
                trial.book(job, places[job])
            if fit(trial):
                return []
            for job in jobs:
                trial.release(job, places[job])
            half = len(jobs) // 2
            return spare(jobs[:half]) + spare(jobs[half:]) if half else jobs

        return spare(sorted(candidates, key=self._loss, reverse=True))

    def _loss(self, job: Job) -> tuple[int, float, int]:
        return self._rules.levels.get(job.tier, -1), max(1, job.milli_gpus) * job.ran_s(self._now), -job.seq

    def _case(self, tier: str) -> tuple[list[Job], Board]:
        if tier not in self._cases:
            ripe = []
            for job in self._pool.preemptible:
                if not job.stop and yields_to(job, tier, self._rules):
                    ripe_at = (job.started_at or 0.0) + self._rules.jobs.min_run_s
                    if ripe_at <= self._now:
                        ripe.append(job)
                    else:
                        self.more_at = min(self.more_at, ripe_at)
            self._cases[tier] = ripe, self._without(ripe, self.board)
        return self._cases[tier]

    def _without(self, jobs: list[Job], board: Board) -> Board:
        board = board.copy() if jobs else board
        for job in jobs:
            board.release(job, self._pool.running[job])
        return board
