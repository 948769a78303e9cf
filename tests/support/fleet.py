"""Both schedulers and the fleet in virtual time. An engine loads in 10 s, and a job stops in 2."""

import itertools

from yourturn.core.backend import Offer
from yourturn.core.fleet.fleet import Fleet, Halt
from yourturn.core.jobs.job import Card, Cause, Ending, Job, Needs, Node
from yourturn.core.jobs.scheduler import JobScheduler
from yourturn.core.rules import BackendRules, EngineRules, JobRules, Rules
from yourturn.core.scheduler import Scheduler
from yourturn.core.ticket import Ticket, Work
from yourturn.types.jobs import Serves
from yourturn.types.tickets import State, Usage

LOAD_S, STOP_S, SERVICE_S, SLOTS, TICK_S = 10, 2, 2, 2, 0.5


def engine(name="m", most=1, **rules):
    return EngineRules(models=(name,), max=most, slots=most, **{"idle_after_s": 60} | rules)


def rules_for(*engines, **jobs):
    backends = {key: BackendRules(SLOTS) for one in engines for key in one.keys}
    jobs = JobRules(**{"min_run_s": 0} | jobs)
    return Rules(engines={one.name: one for one in engines}, backends=backends, jobs=jobs, max_wait_s=3600)


class Site:
    def __init__(self, gpus, *engines, needs=None, **jobs):
        self.now, self.needs, self.never_ready = 1.0, needs or {}, set()
        self.requests = Scheduler(rules := rules_for(*engines, **jobs))
        self.jobs = JobScheduler(rules)
        self.jobs.set_nodes([Node("n", tuple(Card(str(n), "GPU", 24_000) for n in range(gpus)), 0, 0)], 0.0)
        self.fleet = Fleet(self.requests, self.jobs, 0.0)
        self.loads, self.tickets = [], []
        self._ids, self._stopping = itertools.count(1), {}

    def ready(self, name="m"):
        return sum(replica.ready for replica in self.fleet.engines[name].staying)

    def job_of(self, name="m"):
        return self.fleet.engines[name].replicas[0].job

    def ask(self, model="m", user="u", **fields):
        self.tickets.append(ticket := Ticket("", user, Work(model, text_bytes=40), **fields))
        self.requests.submit(ticket, self.now)
        return ticket

    def train(self, gpus=1, user="t", **fields):
        job = Job(str(next(self._ids)), user, **{"needs": Needs(gpus), "preemptible": True} | fields)
        self.jobs.admit(job, self.now)
        self.jobs.add(job, self.now)
        return job

    def crash(self, job, code=1):
        self.jobs.ended(job, Ending(Cause.EXITED, code), self.now)
        self.fleet.job_changed(job, self.now)
        self._move()

    def run(self, seconds, each=lambda: None):
        for _ in range(round(seconds / TICK_S)):
            self.now += TICK_S
            each()
            self._play()
            self._move()

    def _play(self):
        for ticket in list(self.requests.open.values()):
            if ticket.state is State.RUNNING and ticket.ran_s(self.now) >= SERVICE_S:
                self.requests.settle(ticket, State.DONE, self.now, usage=Usage(10, 10))
        for job in [job for job in self.jobs.pool.running if job.stop]:
            if self._stopping.setdefault(job, self.now) + STOP_S <= self.now:
                del self._stopping[job]
                self.jobs.ended(job, Ending(Cause.STOPPED, 0), self.now)
                if job.engine:
                    self.fleet.job_changed(job, self.now)
        for name, one in self.fleet.engines.items():
            for replica in one.staying if name not in self.never_ready else ():
                if replica.loading and self.now >= replica.began_at + LOAD_S:
                    self.loads.append(name)
                    self.requests.backend_up(replica.backend.url, Offer(), self.now)

    def _move(self):
        for move in self.fleet.advance(self.now):
            if isinstance(move, Halt):
                self.jobs.cancel(job := move.job, self.now, move.reason)
            else:
                rules = move.rules
                job = self.train(
                    user=rules.user,
                    needs=self.needs.get(rules.name, Needs()),
                    preemptible=False,
                    retries=1000,
                    engine=Serves(rules.name, rules.revision),
                )
            self.fleet.job_changed(job, self.now)
        for job in self.jobs.advance(self.now):
            if job.engine:
                self.fleet.job_changed(job, self.now)
        self.requests.advance(self.now)
