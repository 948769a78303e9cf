"""One look at the line: which job starts next, or which must stop for it.

Jobs are taken in order. The first that is blocked gets a reservation, and later ones may pass it only if they
should end in time or can run beside it (EASY backfill: Lifka, JSSPP 1995). There are four departures:

- A job for which others were preempted goes first, or they might take their cards back.
- Cards that the blocked job cannot use have a first blocked job of their own.
- Run times are guesses. Once those that passed a job have kept it out for `max_delay`, no more may pass.
- A job over its user's, team's or lane's limit reserves nothing, but keeps its place under that limit.
"""

import math
from collections.abc import Container, Hashable, Iterator
from functools import partial, reduce
from itertools import chain, takewhile
from operator import or_
from typing import NamedTuple

from yourturn.core.jobs.board import Board
from yourturn.core.jobs.job import Job, Needs
from yourturn.core.jobs.keepers import Keepers
from yourturn.core.jobs.layout import Place
from yourturn.core.jobs.line import JobLine
from yourturn.core.jobs.pool import Pool
from yourturn.core.jobs.preemption import Eviction
from yourturn.core.jobs.reservation import Claim, gone_after_s
from yourturn.core.jobs.run_times import RunTimes
from yourturn.core.policies import Policy
from yourturn.core.ticket import Group, Ticket

_DEPTH = 200  # Jobs of each tier that are looked at.
_SOONEST_S = 30.0  # For another look when nothing happens, since guesses change as jobs outlast them.


class Start(NamedTuple):
    job: Job
    place: Place


class Preempt(NamedTuple):
    job: Job
    victims: list[Job]
    place: Place


class Plan:
    """After any move, a plan is out of date. One that found none stands until something changes."""

    def __init__(self, line: JobLine, pool: Pool, run_times: RunTimes, now: float) -> None:
        self.claims: list[Claim] = []
        self.heirs: set[Job] = set()  # They get the cards of jobs that are stopping.
        self.stale_at = math.inf
        self.effort = 0  # Jobs looked at.
        self._line, self._pool, self._run_times, self._now = line, pool, run_times, now
        self._rules = pool.board.rules
        self._claimed = 0
        self._keepers = Keepers()
        self._considered: set[Job] = set()
        self._misfits: set[Hashable] = set()
        self._eviction = Eviction(pool, now)

    def move(self) -> Start | Preempt | None:
        """After the heirs, a tier that has less than its reserve running goes first, however low it is."""
        for job in self._line.heirs:
            if not self._is_over_limit(job) and (move := self._consider(job)):
                return move
        policies, board = self._line.policies, self._pool.board
        tiers = [tier for tier in self._line.tiers() if tier in policies]
        tiers.sort(key=lambda tier: not (tier in self._rules.reserves and board.owed_to(tier)))
        for tier in tiers:
            groups = list(policies[tier].groups)
            cardless = [group for group in groups if not _shape(group).gpus]  # No GPU limit shuts them out.
            for job in chain(
                self._walk(policies[tier], groups, self._keepers.accounts),
                self._walk(policies[tier], cardless, ()),
            ):
                if move := self._consider(job):
                    return move
        self.stale_at = min(self.stale_at, self._eviction.more_at)
        return None

    def slip_in(self, job: Job, now: float) -> Place | None:
        """Where a job that has just come can start without changing this plan, so that it need not queue."""
        pool = self._pool
        if now >= self.stale_at or self._eviction.board is not pool.board:
            return None
        # It might put a job of this plan over a limit, and so free what that one has claimed or kept.
        if pool.board.is_limited(job) and (self.claims or self._keepers or pool.board.limit(job)):
            return None
        if self.claims and not pool.board.room.has_cards_for(job.needs, pool.usable):
            return None  # With no reservation worked out for nothing.
        if now > self._now + _SOONEST_S:
            self._now, self.claims = now, [claim.renewed(now) for claim in self.claims]
        claims = self._in_way_of(job, now)
        if place := self._fit(job, claims, pool.board):
            for board in _boards(claims):
                board.book(job, place)
        return place

    @property
    def blocked(self) -> tuple[int, ...]:
        return tuple(claim.job.seq for claim in self.claims)

    def keeper_ahead_of(self, job: Job) -> Job | None:
        """The job that is over a limit, and so kept this one from being considered."""
        return None if job in self._considered else self._keepers.ahead_of(job)

    def claim_against(self, job: Job) -> Claim | None:
        """The first that leaves no place for a job that there is room for."""
        ahead = takewhile(lambda claim: claim.job is not job, self.claims)
        claims = self._outlasted(job, list(ahead), self._now)
        for count, claim in enumerate(claims, 1):
            if not self._fit(job, claims[:count], self._pool.board):
                return claim
        return None

    def _walk(self, policy: Policy, groups: list[Group], shut: Container[str]) -> Iterator[Job]:
        """In order, but never through groups or accounts of which no job could start."""
        seen: set[Ticket] = set()
        while groups := [group for group in groups if self._is_worth_a_look(group)]:
            known = self._claimed, len(self._keepers.lanes)
            for job in policy.in_order(groups, shut):
                self.effort += 1
                if isinstance(job, Job) and job not in seen and self._has_a_turn(job):
                    yield job
                seen.add(job)
                if len(seen) >= _DEPTH:
                    return
                if known != (self._claimed, len(self._keepers.lanes)):
                    break
            else:
                return

    def _is_worth_a_look(self, group: Group) -> bool:
        pool, shape = self._pool, _shape(group)
        if group.lane in self._keepers.lanes:
            return False
        if pool.layout.reach(shape) & ~self._claimed:
            return pool.has_place(shape, pool.usable)
        if not (self._rules.jobs.backfill or self._rules.reserved_gpus):
            return False
        return bool(self._eviction.at_most(group.tier).room.place(shape, pool.usable))

    def _has_a_turn(self, job: Job) -> bool:
        return not (job.heir or job in self.heirs or self._is_over_limit(job))

    def _is_over_limit(self, job: Job) -> bool:
        """Even with every job gone that it may preempt."""
        if limit := self._pool.board.limit(job) and self._eviction.at_most(job.tier).limit(job):
            self._keepers.add(job, limit)
        return limit is not None

    def _consider(self, job: Job) -> Start | Preempt | None:
        pool = self._pool
        alike = job.needs, job.holders
        self._considered.add(job)
        if alike not in self._misfits and not self._eviction.at_most(job.tier).fit(job, pool.usable):
            self._misfits.add(alike)
        if (
            alike not in self._misfits
            and (trial := (alike, claims := self._in_way_of(job, self._now))) not in self._misfits
        ):
            if (move := self._try(job, claims)) or job in self.heirs:
                return move
            self._misfits.add(trial)
        if (reach := pool.layout.reach(job.needs)) & ~self._claimed and pool.could_run(job, pool.usable):
            self.claims.append(Claim(job, self._claimed, pool, self._run_times, self._now))
            self._claimed |= reach
        return None

    def _in_way_of(self, job: Job, now: float) -> tuple[Claim, ...]:
        for claim in self.claims:
            if reservation := claim.reservation:
                self.stale_at = min(self.stale_at, max(reservation.at, now + _SOONEST_S))
        return self._outlasted(job, self.claims, now) if self.claims else ()

    def _outlasted(self, job: Job, claims: list[Claim], now: float) -> tuple[Claim, ...]:
        """The claims whose cards it might still hold when their time comes."""
        left_s, found = self._run_times.passing_s(job), []
        for claim in claims:
            if reservation := claim.reservation:
                gone_at = now + gone_after_s(job, left_s, 0.0, claim.job, self._rules)
                if gone_at > reservation.at or claim.strict:
                    found.append(claim)
        return tuple(found)

    def _try(self, job: Job, claims: tuple[Claim, ...]) -> Start | Preempt | None:
        pool, eviction = self._pool, self._eviction
        fit = partial(self._fit, job, claims, but=self._left_to_other_heirs(job) if job.heir else 0)
        if place := fit(pool.board, *([eviction.board] if self.heirs else [])):
            return Start(job, place)
        if eviction.board is not pool.board and (place := fit(eviction.board)):
            eviction.promise(job, place)
            self.heirs.add(job)
        elif (victims := eviction.cheapest(job.tier, fit)) and (place := fit(eviction.after(victims))):
            return Preempt(job, victims, place)
        return None

    def _left_to_other_heirs(self, job: Job) -> int:
        """The cards that were cleared for them, if this one can do without."""
        cards = reduce(or_, (cards for heir, cards in self._line.heirs.items() if heir is not job), 0)
        return cards if self._eviction.board.fit(job, self._pool.usable, but=cards) else 0

    def _fit(
        self, job: Job, claims: tuple[Claim, ...], board: Board, *also: Board, but: int = 0
    ) -> Place | None:
        boards, barred = (
            [*also, *_boards(claims)],
            but | sum(claim.cards for claim in claims if claim.bars(job)),
        )
        if not self._pool.layout.reach(job.needs) & ~barred or any(
            each.limit(job) for each in [board, *boards]
        ):
            return None
        return board.fit(job, self._pool.usable, *boards, but=barred)


def _boards(claims: tuple[Claim, ...]) -> list[Board]:
    return [claim.reservation.board for claim in claims if claim.reservation]


def _shape(group: Group) -> Needs:
    assert isinstance(group.shape, Needs)
    return group.shape
