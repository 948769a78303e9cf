"""One workload and one kind of engine, to be played under any policy on any number of replicas."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from yourturn.core.rules import Rules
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
        in_force = self.timetable.rules(0)

        def new_rules(now: float) -> Rules | None:
            nonlocal in_force
            before, in_force = in_force, self.timetable.rules(now)
            return None if in_force is before else replace(in_force, policy=policy)

        replay = Replay(
            self.engine.spec,
            replace(in_force, policy=policy),
            replicas=replicas,
            gauge=(lambda load, _: load) if self.engine.gauge else None,
            new_rules=new_rules,
            on_end=on_end,
            forecasts=forecasts,
        )
        replay.stream(self._with_known_tiers(self.workload.calls(watcher)))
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

    def _with_known_tiers(self, calls: Iterator[Call]) -> Iterator[Call]:
        for call in calls:
            call.tier = self.timetable.asked_tier(call)
            yield call
