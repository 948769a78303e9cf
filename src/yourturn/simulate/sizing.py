"""How many replicas a target takes: the fewest at which 95% of requests get a first token in time."""

import math
from collections import Counter
from collections.abc import Callable

from yourturn.simulate.call import Call
from yourturn.simulate.engine import EngineSpec
from yourturn.simulate.measure.results import Sizing
from yourturn.simulate.replica import TRANSIT_S
from yourturn.simulate.study import Study
from yourturn.simulate.workload import Watcher
from yourturn.types.reasons import Code

MOST_REPLICAS = 1024
_MAY_MISS = 0.05
_LATE = "late"


class _Missed(Exception):
    """Ends a trial as soon as it has failed."""


def size(study: Study, policy: str, target_s: float, begin: Callable[[str], Watcher | None]) -> Sizing:
    """Doubles the count and then bisects, so the answer meets the target and one fewer does not."""
    allowed = math.floor(_MAY_MISS * study.workload.census.rows)
    if why_not := _beyond_the_engine(study, target_s, allowed):
        return Sizing(None, why_not)

    def misses(replicas: int) -> Counter[str] | None:
        return _try(study, policy, replicas, target_s, allowed, begin(f"Trying {policy} on {replicas}"))

    too_few, enough = 0, 1
    while causes := misses(enough):
        if enough >= MOST_REPLICAS:
            cause = causes.most_common(1)[0][0]
            most = "start late" if cause == _LATE else f"are refused ({cause})"
            return Sizing(None, f"Even on {enough:,} replicas over 5% miss it, and most of those {most}.")
        too_few, enough = enough, 2 * enough
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (middle, enough) if misses(middle) else (too_few, middle)
    return Sizing(enough)


def _try(
    study: Study, policy: str, replicas: int, target_s: float, allowed: int, watcher: Watcher | None
) -> Counter[str] | None:
    """The misses by cause, if there are too many."""
    causes: Counter[str] = Counter()

    def judge(call: Call) -> None:
        if call.reason or not call.first_token_at or call.first_token_at - call.at > target_s:
            causes[call.reason or _LATE] += 1
            if causes.total() > allowed:
                raise _Missed

    try:
        study.play(policy, replicas, judge, watcher, forecasts=False)
    except _Missed:
        return causes
    return None


def _beyond_the_engine(study: Study, target_s: float, allowed: int) -> str | None:
    """Some requests would miss even with an engine to themselves."""
    spec, rows = study.engine.spec, study.workload.census.rows
    causes: Counter[str] = Counter()
    for call in study.workload.calls():
        if not call.fits(spec):
            causes[Code.TOO_LARGE] += 1
        elif _best_wait_s(call, spec) > target_s:
            causes[_LATE] += 1
    if causes.total() <= allowed:
        return None
    parts = {
        Code.TOO_LARGE: f"do not fit in the engine's pool of {spec.pool_tokens:,} tokens",
        _LATE: "take longer than that to reach a first token on an idle engine",
    }
    return (
        " and ".join(f"{count / rows:.1%} of requests {parts[cause]}" for cause, count in causes.items())
        + "."
    )


def _best_wait_s(call: Call, spec: EngineSpec) -> float:
    tokens = 0 if call.blocks and spec.cache_tokens != 0 else call.tokens_in
    steps = max(1, math.ceil(tokens / spec.prompt_tokens_per_step))
    return TRANSIT_S + steps * spec.step_s + tokens * spec.per_prompt_token_s
