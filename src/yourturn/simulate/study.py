"""One workload and one kind of engine, to be played under any policy on any number of replicas."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from yourturn.simulate.call import Call
from yourturn.simulate.direct import play_direct
from yourturn.simulate.engine_choice import EngineChoice
from yourturn.simulate.measure.results import Curves, Result
from yourturn.simulate.measure.tally import Tally
from yourturn.simulate.replay import Replay
from yourturn.simulate.timetable import Timetable
from yourturn.simulate.workload import Watcher, Workload

DIRECT = "direct"


@dataclass(frozen=True)
class Study:
    workload: Workload
    engine: EngineChoice
    timetable: Timetable

    def measure(self, policy: str, replicas: int, watcher: Watcher | None = None) -> tuple[Result, Curves]:
        tally = Tally(self.workload.census, replicas)
        self.play(policy, replicas, lambda call: tally.add(call, self.timetable.given_tier(call)), watcher)
        return tally.result(policy, list(self.timetable.rules(0).tiers)), tally.chart.curves()

    def play(
        self,
        policy: str,
        replicas: int,
        on_end: Callable[[Call], None],
        watcher: Watcher | None = None,
        *,
        forecasts: bool = True,
    ) -> None:
        if policy == DIRECT:
            play_direct(self.workload.calls(watcher), self.engine.spec, replicas, on_end)
            return
        replay = Replay(
            self.engine.spec,
            replace(self.timetable.rules(0), policy=policy),
            replicas=replicas,
            gauge=self.engine.scrape,
            new_rules=self.timetable.follower(lambda rules: replace(rules, policy=policy)),
            on_end=on_end,
            forecasts=forecasts,
        )
        replay.stream(self.calls(watcher))
        replay.run()

    def notes(self) -> Iterator[str]:
        yield from self.workload.notes()
        if self.workload.census.has_tiers:
            yield from self.timetable.notes_on_tiers(self.workload.calls(), "Requests")
        yield from self.timetable.notes()
        if self.workload.census.has_blocks:
            size = self.engine.spec.cache_size
            holds = "has no limit" if size == math.inf else f"holds {size:,} tokens" if size else "is off"
            yield f"Each replica's prefix cache {holds} (--cache)."

    def calls(self, watcher: Watcher | None = None) -> Iterator[Call]:
        """With only the tiers that the settings have."""
        for call in self.workload.calls(watcher):
            call.tier = self.timetable.asked_tier(call)
            yield call
