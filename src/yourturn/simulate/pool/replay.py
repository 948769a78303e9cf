"""Requests and jobs on the same cards: the real fleet between the two real schedulers, in virtual time."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from yourturn.core.backend import Offer
from yourturn.core.fleet.bills import Bills
from yourturn.core.fleet.fleet import Fleet, Halt, Launch
from yourturn.core.fleet.replica import Replica as Place
from yourturn.core.jobs.job import Job, Needs
from yourturn.core.rules import Rules
from yourturn.core.ticket import Ticket
from yourturn.simulate.clock import Timer
from yourturn.simulate.engine_choice import EngineChoice
from yourturn.simulate.measure.pool_tally import PoolTally
from yourturn.simulate.pool.training import Training
from yourturn.simulate.replay import Replay
from yourturn.simulate.replica import Replica
from yourturn.types.errors import Refused
from yourturn.types.jobs import Serves
from yourturn.types.tickets import State

_FLEET_TICK_S = 1.0  # The server's is 0.2 s, which would take much longer to play.
_JUST_AFTER_START = 1e-9


class Launching(NamedTuple):
    """What each replica takes."""

    needs: Needs
    load_s: float
    grace_s: float


class PoolReplay(Replay):
    """`rules` have one managed engine and no other backend.

    The replicas that it keeps with no demand are ready at the start, and its load time is known, as on a
    server that has been running.
    """

    def __init__(
        self,
        choice: EngineChoice,
        launching: Launching,
        rules: Rules,
        new_rules: Callable[[float], Rules | None],
        training: Training,
        tally: PoolTally,
    ) -> None:
        super().__init__(
            choice.spec, rules, gauge=choice.scrape, new_rules=new_rules, on_end=tally.add, forecasts=False
        )
        self._launching, self._training, self._tally = launching, training, tally
        self._jobs = training.machines.scheduler
        self._fleet = Fleet(self.scheduler, self._jobs, _JUST_AFTER_START)
        (self._managed,) = self._fleet.engines.values()
        self._managed.load_s = launching.load_s
        self._bills = Bills(self._jobs)
        self._fleet_timer = Timer(self._clock, self._tick)
        self._steer()
        for job in training.machines.advance(0.0):  # Before any other job can take their cards.
            self._engine_changed(job)
        self._fleet_timer.set(0.0)

    def _for_replicas(self, rules: Rules) -> Rules:
        return rules

    def _close(self, ticket: Ticket) -> None:
        self._bills.add(ticket, self.now)
        super()._close(ticket)

    def _tick(self) -> None:
        now, training = self.now, self._training
        self._steer()
        if training.due_at <= now:
            training.advance(now, self._engine_changed)
        if now <= self._tally.span_s or self._calls:
            self._fleet_timer.set(min(now + _FLEET_TICK_S, training.due_at))

    def _steer(self) -> None:
        for move in self._fleet.advance(self.now):
            if isinstance(move, Halt):
                self._jobs.cancel(move.job, self.now, move.reason)
                self._fleet.job_changed(move.job, self.now)
                continue
            try:
                self._fleet.job_changed(self._launch(move), self.now)
            except Refused as refusal:
                self._fleet.refused(move, refusal.reason, self.now)

    def _launch(self, launch: Launch) -> Job:
        rules, launching = launch.rules, self._launching
        job = Job(
            next(self._training.machines.ids),
            rules.user,
            needs=launching.needs,
            asked_tier=rules.tier,
            label=rules.user,
            grace_s=launching.grace_s,
            engine=Serves(rules.name, rules.revision),
        )
        self._jobs.admit(job, self.now)
        self._jobs.add(job, self.now)
        return job

    def _engine_changed(self, job: Job) -> None:
        now = self.now
        self._fleet.job_changed(job, now)
        places = [place for place in self._managed.replicas if place.began_at is not None]
        self._tally.inference_holds(len(places), sum(place.backend.gpus for place in places), now)
        if job.state is State.RUNNING:
            place = next(place for place in places if place.job is job)
            if now:
                self._tally.loads_from(now, self._launching.load_s, place.backend.gpus)
                self._clock.at(now + self._launching.load_s, partial(self._loaded, place, place.began_at))
            else:
                self._loaded(place, place.began_at)

    def _loaded(self, place: Place, began_at: float | None) -> None:
        if place.began_at == began_at and not place.stopped:
            url = place.backend.url
            self.replicas[self._numbers[url]] = Replica(self._spec, self._clock, self._served, self._streamed)
            self.scheduler.backend_up(url, Offer(), self.now)
