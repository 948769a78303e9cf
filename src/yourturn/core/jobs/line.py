"""The jobs that lack nothing but their turn, in order."""

import math
from collections.abc import Iterator
from itertools import chain, islice

from yourturn.core.jobs.fair_share import FairShare, Use, gpus_charged
from yourturn.core.jobs.job import Job
from yourturn.core.jobs.run_times import RunTimes
from yourturn.core.order import Order
from yourturn.core.policies import Context, Policy
from yourturn.core.rules import Holder, Rules
from yourturn.core.stats import Shares
from yourturn.core.ticket import Ticket
from yourturn.core.tiers import Promotions

_UNKNOWN_S = 3600.0  # For ordering only.
_SWEEP_S = 10.0
_RECOUNTS_A_PASS = 32
_ASK_AGAIN_S = 30.0


class JobLine(Order[Job]):
    def __init__(self, rules: Rules, run_times: RunTimes) -> None:
        super().__init__(Context(rules, self.size, Shares(rules.jobs.half_life_s)))
        self.use = Use(rules.jobs.half_life_s)
        self.promotions = Promotions()
        self.heirs: dict[Job, int] = {}  # With the cards that were cleared for each, if known.
        self._run_times = run_times
        self._running: dict[str, dict[Job, None]] = {}  # By user.
        self._uncounted: list[Job] = []
        self._next_sweep_at = 0.0

    def size(self, job: Ticket) -> float:
        """In GPU-seconds."""
        assert isinstance(job, Job)
        return gpus_charged(job.milli_gpus) * max(1.0, self._run_times.expected_s(job) or _UNKNOWN_S)

    def lane(self, job: Job) -> str | None:
        return self.rules.lane(self.size(job)) if self.rules.lanes and job.needs.gpus else None

    def add(self, job: Job) -> None:
        job.cost = job.size = self.size(job)
        self.waiting.add(job)
        self.policy(job).add(job)
        self.promotions.add(job, self.rules)
        if job.heir:
            self.heirs[job] = 0

    def name_heir(self, job: Job, cards: int) -> None:
        job.heir, self.heirs[job] = True, cards

    def discard(self, job: Job, now: float) -> None:
        if job in self.waiting:
            self.waiting.remove(job)
            self.policy(job).remove(job, now)
            self.heirs.pop(job, None)
            self.promotions.remove(job)

    def start(self, job: Job, now: float) -> None:
        """Also for one that was running before the server started."""
        if job in self.waiting:
            self.waiting.remove(job)
            self.policy(job).start(job, job.cost, now)
            self.policy(job).settle(job, job.cost, now)
            self.heirs.pop(job, None)
            self.promotions.remove(job)
        self._running.setdefault(job.user, {})[job] = None
        self._meter(job, +1, job.ran_s(now))

    def stop(self, job: Job, ago_s: float) -> None:
        del self._running[job.user][job]
        if not self._running[job.user]:
            del self._running[job.user]
        self._meter(job, -1, ago_s)

    def charge(self, user: str, team: str | None, gpu_seconds: float, at: float) -> None:
        holders = [Holder("user", user), *([Holder("team", team)] if team else [])]
        self.move_to(at)
        self.use.add([holder.account for holder in holders], gpu_seconds, self.use.now - at)

    def move_to(self, now: float) -> None:
        if self.use.move_to(now, self.rules.jobs.half_life_s):
            self.reorder()

    def sweep(self, now: float) -> None:
        """Brings some of the order up to date with the time that has passed."""
        if now >= self._next_sweep_at and not self._uncounted:
            self._next_sweep_at = now + _SWEEP_S
            self._uncounted = [next(iter(jobs)) for jobs in self._running.values()] if self.waiting else []
            self._context.use.fade(now)
            for policy in self.policies.values():
                policy.sweep(now)
        for job in self._uncounted[-_RECOUNTS_A_PASS:]:
            self._recount(job)
        del self._uncounted[-_RECOUNTS_A_PASS:]

    def promoted(self, now: float) -> Iterator[Job]:
        """Each must be filed again before the next is asked for."""
        while isinstance(job := self.promotions.due(now), Job):
            held_down = any(policy.groups for policy in self.policies_above(job.standing))
            if held_down and self.may_pass_peers(job):
                self.promotions.grant(job)
                job.promoted_to, job.promoted_at = self.rules.above(job.standing), now
                yield job
            else:
                self.promotions.postpone(job, now + _ASK_AGAIN_S)

    @property
    def promotion_at(self) -> float:
        if self.promotions.next_at == math.inf:
            return math.inf
        rivals = sum(bool(policy.groups) for policy in self.policies.values())
        return self.promotions.next_at if rivals > 1 else math.inf

    def in_order(self, most: int) -> list[Job]:
        policies = [self.policies[tier] for tier in self.tiers() if tier in self.policies]
        jobs = (job for policy in policies for job in policy.in_order(policy.groups) if isinstance(job, Job))
        return list(islice(chain(self.heirs, (job for job in jobs if not job.heir)), most))

    def position(self, job: Job) -> int:
        """An estimate that is quick however far back it is."""
        higher = sum(policy.everything(policy.groups).tickets for policy in self.policies_above(job.standing))
        return 1 + higher + self.policy(job).ahead(job, self.policy(job).groups).tickets

    def _new_policy(self) -> Policy:
        return FairShare(self._context, self.use) if self.rules.policy == "fair" else super()._new_policy()

    def _meter(self, job: Job, sign: int, ago_s: float) -> None:
        accounts, gpus = [share.name for share in job.shares], sign * gpus_charged(job.milli_gpus)
        self.use.run(accounts, gpus)
        self.use.add(accounts, gpus * ago_s, ago_s / 2)
        self._recount(job)

    def _recount(self, job: Job) -> None:
        for policy in self.policies.values():
            if isinstance(policy, FairShare) and policy.groups:
                policy.recount(job)
