"""One workload and one kind of engine, to be played under any policy on any number of replicas."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from yourturn.config.settings import Settings
from yourturn.core.rules import Rules
from yourturn.simulate.call import Call
from yourturn.simulate.direct import play_direct
from yourturn.simulate.engine_choice import EngineChoice
from yourturn.simulate.measure.results import Curves, Result
from yourturn.simulate.measure.tally import Tally
from yourturn.simulate.replay import Replay
from yourturn.simulate.workload import Watcher, Workload

DIRECT = "direct"


@dataclass(frozen=True)
class Study:
    workload: Workload
    engine: EngineChoice
    settings: Settings
    starts_at: float  # The Unix time of the trace's first request, for schedules.

    def measure(self, policy: str, replicas: int, watcher: Watcher | None = None) -> tuple[Result, Curves]:
        tally = Tally(self.workload.census, replicas)
        self.play(policy, replicas, lambda call: tally.add(call, "standard"), watcher)
        return tally.result(policy, ["standard"]), tally.curves()

    def play(
        self,
        policy: str,
        replicas: int,
        on_end: Callable[[Call], None],
        watcher: Watcher | None = None,
        *,
        forecasts: bool = True,
    ) -> None:
        calls = self.workload.calls(watcher)
        if policy == DIRECT:
            play_direct(calls, self.engine.spec, replicas, on_end)
            return
        replay = Replay(
            self.engine.spec,
            self._rules(policy),
            replicas=replicas,
            gauge=(lambda load, _: load) if self.engine.gauge else None,
            on_end=on_end,
            forecasts=forecasts,
        )
        replay.stream(calls)
        replay.run()

    def notes(self) -> Iterator[str]:
        yield from self.workload.notes()
        if self.workload.census.has_blocks:
            spec = self.engine.spec
            size = spec.pool_tokens if spec.cache_tokens is None else spec.cache_tokens
            holds = "has no limit" if size == float("inf") else f"holds {size:,} tokens" if size else "is off"
            yield f"Each replica's prefix cache {holds} (--cache)."

    def _rules(self, policy: str) -> Rules:
        return replace(self.settings.rules(), policy=policy)
