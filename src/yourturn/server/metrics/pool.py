"""The jobs, the cards and the managed engines, as they are at a scrape."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from yourturn.core.fleet.fleet import Fleet
from yourturn.jobs.queue import JobQueue
from yourturn.jobs.submission import OPEN
from yourturn.server.metrics.families import counters, gauge, gauges

_CARD_STATES = ("free", "shared", "busy", "foreign", "unhealthy", "draining", "drained")


@dataclass(eq=False)
class Pool(Collector):
    jobs: JobQueue

    def collect(self) -> Iterator[Metric]:
        states = dict.fromkeys(OPEN, 0)
        for (_, _, state), count in self.jobs.scheduler.tally().items():
            states[state] += count
        yield gauges("jobs", "Jobs that have not ended.", "state", states)
        if (coverage := self.jobs.scheduler.eta_coverage()) is not None:
            yield gauge("job_eta_coverage", "Share of jobs' recent waits within eta_max.", coverage)

        cards = self.jobs.cards.status(lambda _: False)
        by_state = Counter(dict.fromkeys(_CARD_STATES, 0))
        by_state.update(card.state for card in cards)
        yield gauges("gpus", "Cards in the pool.", "state", by_state)
        held = [card for card in cards if card.users]
        read = [card for card in held if card.utilization is not None]
        # An idle card can read 100% with nothing on it.
        active = sum(bool(card.utilization) and card.memory_used_mib != 0 for card in read)
        yield gauge("gpus_allocated", "Cards that a job holds.", len(held))
        yield gauge("gpus_active", "Allocated cards that show activity.", active)
        yield gauge("gpus_idle", "Allocated cards that are known to show none.", len(read) - active)


@dataclass(eq=False)
class Engines(Collector):
    fleet: Fleet

    def collect(self) -> Iterator[Metric]:
        engines, replicas = self.fleet.engines, dict[tuple[str, str], int]()
        for name, engine in engines.items():
            staying = engine.staying
            replicas[name, "ready"] = sum(replica.ready for replica in staying)
            replicas[name, "loading"] = sum(replica.loading for replica in staying)
            replicas[name, "waiting"] = len(engine.pending)
            replicas[name, "leaving"] = len(engine.replicas) - len(staying)
        yield gauges("engine_replicas", "Replicas of a managed engine.", "engine state", replicas)
        wanted = {name: engine.demand.wanted for name, engine in engines.items()}
        yield gauges("engine_replicas_wanted", "Replicas that its work calls for.", "engine", wanted)
        failures = {name: engine.failures_ever for name, engine in engines.items()}
        yield counters("engine_failures", "Crashes, hangs and failed starts.", "engine", failures)
