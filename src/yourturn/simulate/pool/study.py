"""One request trace and one job trace on one cluster, to be played as a fixed split and as a pool."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from yourturn.core.rules import Rules
from yourturn.simulate.jobs.machines import Cluster, Machines, Setbacks
from yourturn.simulate.jobs.study import JobStudy
from yourturn.simulate.measure.pool_tally import PoolTally
from yourturn.simulate.pool.replay import Launching, PoolReplay
from yourturn.simulate.pool.split import nodes_left
from yourturn.simulate.pool.training import Training
from yourturn.simulate.replay import Replay
from yourturn.simulate.study import Study
from yourturn.simulate.workload import Watcher

SETBACKS = Setbacks(restart_s=60.0, checkpoint_s=600.0)  # Unless the flags say otherwise.


@dataclass(frozen=True)
class PoolStudy:
    requests: Study
    jobs: JobStudy
    cluster: Cluster
    model: str  # The managed engine, among those in the settings.
    launching: Launching
    setbacks: Setbacks

    @property
    def span_s(self) -> float:
        """Training is counted until the last request arrives."""
        return max(1.0, self.requests.workload.census.last_at)

    def rules(self, now: float) -> Rules:
        return self._alone(self.requests.timetable.rules(now))

    def play_split(self, replicas: int, watcher: Watcher | None = None) -> PoolTally:
        tally, choice = self._tally(), self.requests.engine
        nodes = nodes_left(self.cluster, self.launching.needs, replicas)
        tally.inference_holds(replicas, tally.gpus - sum(len(node.cards) for node in nodes), 0.0)
        training = self._training(tally)
        training.machines.switch_on(0.0, nodes)
        training.play_alone()
        replay = Replay(
            choice.spec,
            self.rules(0),
            replicas=replicas,
            gauge=choice.scrape,
            new_rules=self._new_rules(),
            on_end=tally.add,
            forecasts=False,
        )
        replay.stream(self.requests.calls(watcher))
        replay.run()
        return tally

    def play_pool(self, watcher: Watcher | None = None) -> PoolTally:
        training = self._training(tally := self._tally())
        training.machines.switch_on(0.0)
        choice = self.requests.engine
        replay = PoolReplay(choice, self.launching, self.rules(0), self._new_rules(), training, tally)
        replay.stream(self.requests.calls(watcher))
        replay.run()
        return tally

    def notes(self) -> Iterator[str]:
        yield from dict.fromkeys([*self.requests.notes(), *self.jobs.notes(self.cluster, forecasts=False)])
        if len(self.requests.timetable.rules(0).engines) > 1:
            yield f"Of the managed engines, only the one for {self.model} was played. --model picks another."
        if late := sum(job.submit_s > self.span_s for job in self.jobs.jobs):
            yield f"Jobs that come after the last request, and were not played: {late:,}."
        tiers = self.rules(0).tiers.values()
        if not (any(job.preemptible for job in self.jobs.jobs) or any(tier.preemptible for tier in tiers)):
            yield "No job is preemptible, so a new replica waits for one to end. Add a `preemptible` column."

    def _tally(self) -> PoolTally:
        gpus = self.cluster.nodes * self.cluster.gpus
        return PoolTally(self.requests.workload.census.rows, gpus, self.span_s)

    def _training(self, tally: PoolTally) -> Training:
        machines = Machines(self.rules(0), self.cluster, self.setbacks)
        rows = (job for job in self.jobs.jobs if job.submit_s <= self.span_s)
        return Training(machines, rows, self.requests.timetable.changes(self.span_s), tally)

    def _alone(self, rules: Rules) -> Rules:
        engine = rules.engines[self.model]
        backends = {key: rules.backends[key] for key in engine.keys}
        return replace(rules, engines={self.model: engine}, backends=backends, aliases={})

    def _new_rules(self) -> Callable[[float], Rules | None]:
        return self.requests.timetable.follower(self._alone)
