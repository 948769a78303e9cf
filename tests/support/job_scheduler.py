"""A job scheduler driven by hand. Jobs end by themselves after `takes_s`, which the scheduler never sees."""

import itertools
import math
from dataclasses import replace

from yourturn.core.jobs.job import Card, Cause, Ending, Job, Needs, Node
from yourturn.core.jobs.scheduler import JobScheduler
from yourturn.core.rules import JobRules, Rules, UserRules
from yourturn.types.tickets import State

GIB, HOUR = 1024, 3600


def node(*types, name="a"):
    cards = tuple(Card(f"{name}{at}", kind, 24 * GIB) for at, kind in enumerate(types))
    return Node(name, cards, 16, 64 * GIB)


class Lab:
    def __init__(self, gpus=4, nodes=None, jobs=None, **rules):
        self.now = 1000.0
        rules = {"defaults": UserRules(max_tier="interactive")} | rules
        self.scheduler = JobScheduler(Rules(jobs=JobRules(**jobs or {}), **rules))
        self.scheduler.set_nodes(nodes or [node(*["L4"] * gpus)], self.now)
        self.started = []
        self._ids, self._takes_s = map(str, itertools.count(1)), {}

    def job(self, user="u", gpus=1, *, tier=None, **fields):
        needs = Needs(gpus, **{name: fields.pop(name) for name in Needs._fields if name in fields})
        return Job(next(self._ids), user, needs=needs, asked_tier=tier, **fields)

    def submit(self, *args, takes_s=math.inf, **fields):
        job = self.job(*args, **fields)
        self._takes_s[job] = takes_s
        self.scheduler.admit(job, self.now)
        self.scheduler.add(job, self.now)
        self.advance()
        return job

    def honest(self, *args, takes_s, **fields):
        return self.submit(*args, takes_s=takes_s, estimate_s=takes_s, **fields)

    def advance(self, seconds=0.0):
        until = self.now + seconds
        while True:
            for job in [job for job in self.running if self._ends_at(job) <= self.now]:
                self.scheduler.ended(job, Ending(Cause.EXITED, 0), self.now)
            self.started += [job for job in self.scheduler.advance(self.now) if job.state is State.RUNNING]
            next_at = min([self.scheduler.due_at, *map(self._ends_at, self.running)])
            if next_at > until:
                self.now = until
                return
            self.now = max(self.now, next_at)

    @property
    def running(self):
        return list(self.scheduler.pool.running)

    def end(self, job, cause=Cause.EXITED, exit_code=0, **more):
        self.scheduler.ended(job, Ending(cause, exit_code, **more), self.now)
        self.advance()

    def do(self, verb, job):
        getattr(self.scheduler, verb)(job, self.now)
        self.advance()

    def outlook(self, job):
        list(self.scheduler.foresee(self.now))
        return self.scheduler.outlook(job, self.now)

    def why(self, job):
        return self.outlook(job)[1] if job.state in (State.WAITING, State.HELD) else job.reason

    def configure(self, **changes):
        self.scheduler.configure(replace(self.scheduler.rules, **changes), self.now)
        self.advance()

    def _ends_at(self, job):
        return job.started_at + self._takes_s.get(job, math.inf)


def waited_s(job):
    return job.first_started_at - job.arrived_at
