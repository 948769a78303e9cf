"""When and where a blocked job should fit, if the jobs that run end when they are expected to."""

import math
from functools import cached_property
from typing import NamedTuple

from yourturn.core.jobs.board import Board
from yourturn.core.jobs.job import Guess, Job
from yourturn.core.jobs.pool import Pool
from yourturn.core.jobs.preemption import yields_to
from yourturn.core.jobs.run_times import RunTimes
from yourturn.core.rules import Rules

_GUESS_LASTS = 0.1  # Of the time that a job has run or has left, whichever is less.


class Reservation(NamedTuple):
    at: float
    board: Board  # As it will be then, with the job on it.
    blocker: Job | None  # The last that must end first.


def gone_after_s(job: Job, left_s: float | None, ran_s: float, rival: Job, rules: Rules) -> float:
    """How soon a job would be out of a rival's way: by ending, or by being preempted."""
    left_s = math.inf if left_s is None else left_s
    if job.stop:
        return min(left_s, job.grace_s)
    if yields_to(job, rival.tier, rules):
        return min(left_s, max(0.0, rules.jobs.min_run_s - ran_s) + job.grace_s)
    return left_s


def reserve(job: Job, pool: Pool, run_times: RunTimes, now: float, but: int = 0) -> Reservation | None:
    """The cards that are free now are reserved last, since others can use those meanwhile.

    A job of unknown length that has passed this one is not counted on, or the next would pass in its place.
    """
    board, at, blocker = pool.board.copy(), now, None
    free_now = board.room.free
    ends = []
    for other in pool.running:
        if now >= other.guess.stale_at:
            other.guess = _guess(other, run_times, now)
        left_s = other.guess.ends_at - now
        if other.stop or other.preemptible:
            left_s = gone_after_s(other, left_s, other.ran_s(now), job, board.rules)
        doubtful = job.seq in other.passed and not run_times.is_known(other)
        ends.append((doubtful, left_s, other.seq, other))
    ends.sort(reverse=True)
    within = pool.usable & ~but
    while not board.room.has_cards_for(job.needs, within) or not (
        place := board.fit(job, pool.usable, but=but, last=free_now)
    ):
        if not ends:
            return None
        _, left_s, _, blocker = ends.pop()
        board.release(blocker, pool.running[blocker])
        at = max(at, now + left_s)
    board.book(job, place)
    return Reservation(at, board, blocker)


def _guess(job: Job, run_times: RunTimes, now: float) -> Guess:
    """It is kept for a while: hundreds may run, and every job that ends calls for a new reservation."""
    ran_s = job.ran_s(now)
    left_s = run_times.left_s(job, ran_s)
    return Guess(now + left_s, now + _GUESS_LASTS * min(ran_s, left_s))


class Claim:
    """A blocked job's claim to its cards. Working it out can wait until another job would like to pass."""

    def __init__(self, job: Job, but: int, pool: Pool, run_times: RunTimes, now: float) -> None:
        self.job, self.cards = job, pool.layout.reach(job.needs) & ~but
        self._but, self._pool, self._run_times, self._now = but, pool, run_times, now

    def renewed(self, now: float) -> "Claim":
        return Claim(self.job, self._but, self._pool, self._run_times, now)

    def bars(self, job: Job) -> bool:
        """Whether that job must keep off all its cards, and not only those of the reservation."""
        return self.strict and not self._pool.board.is_reserved_for(job, self.job)

    @cached_property
    def reservation(self) -> Reservation | None:
        return reserve(self.job, self._pool, self._run_times, self._now, self._but)

    @cached_property
    def strict(self) -> bool:
        """Whether no job may pass it."""
        job, pool, rules = self.job, self._pool, self._pool.board.rules.jobs
        if not rules.backfill:
            return True
        if job.delayed_at is None and (
            passers := [other for other in pool.running if job.seq in other.passed]
        ):
            board = pool.board.copy()
            for other in passers:
                board.release(other, pool.running[other])
            job.delayed_at = self._now if board.fit(job, pool.usable) else None
        return job.delayed_at is not None and self._now >= job.delayed_at + rules.max_delay_s
