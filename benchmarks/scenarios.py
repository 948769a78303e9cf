"""Simulated floods, run once straight at the engine and once through the scheduler."""

import itertools
import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from yourturn.core.rules import Rules
from yourturn.core.window import Load
from yourturn.simulate.engine import PRESETS, EngineSpec
from yourturn.simulate.replay import Call, Replay

Lengths = Sequence[tuple[int, int]]
Gauge = Callable[[Load, float], Load | None]
FAST = PRESETS["fast-256"]
UNBOUNDED = Rules(max_waiting=10**6, defaults=replace(Rules().defaults, max_waiting=10**6))


def live_gauge(load: Load, now: float) -> Load:
    return load


def lagging_gauge(period_s: float) -> Gauge:
    """A gauge that the engine refreshes only once a period."""
    published: dict[int, Load] = {}
    return lambda load, now: published.setdefault(int(now / period_s), load)


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[math.ceil(share * len(values)) - 1]


def flood(lengths: Lengths, count: int, *, streams: bool = True) -> list[Call]:
    return [
        Call(0.0, "flood", *pair, streams=streams)
        for pair in itertools.islice(itertools.cycle(lengths), count)
    ]


def light_users(begin_s: float, end_s: float, *, streams: bool = True, seed: int = 1) -> list[Call]:
    """Eight users who send 40 short requests between them."""
    chance = random.Random(seed)
    return [
        Call(chance.uniform(begin_s, end_s), f"light-{i % 8}", 50, 20, streams=streams) for i in range(40)
    ]


def enough(lengths: Lengths, seconds: float, spec: EngineSpec = FAST) -> int:
    """More requests than the engine could finish in that time."""
    per_token_s = spec.per_sequence_s + spec.step_s / spec.max_sequences
    mean_s = sum(i * spec.per_prompt_token_s + o * per_token_s for i, o in lengths) / len(lengths)
    return int(1.3 * seconds / mean_s) + spec.max_sequences


@dataclass
class Result:
    throughput: float  # Tokens read and generated, as a share of direct.
    light_p95_s: float  # To the first token, or to the end of a reply that does not stream.
    light_worst_s: float


def tokens_served(calls: Sequence[Call]) -> int:
    return sum(call.tokens_in + call.generated for call in calls if call.generated)


def light_waits(calls: Sequence[Call]) -> list[float]:
    answered = [
        (call.at, call.first_token_at if call.streams else call.ended_at)
        for call in calls
        if call.user.startswith("light")
    ]
    return [math.inf if at is None else at - sent for sent, at in answered]


def compare(
    calls: Sequence[Call],
    seconds: float,
    spec: EngineSpec = FAST,
    *,
    gauge: Gauge | None = None,
    load_s: float = 0.0,
    rules: Rules = UNBOUNDED,
) -> Result:
    direct, queued = [replace(call, direct=True) for call in calls], [replace(call) for call in calls]
    for run in (direct, queued):
        replay = Replay(spec, rules, gauge=gauge if run is queued else None, load_s=load_s)
        replay.add(run)
        replay.run(seconds)
    waits = light_waits(queued)
    return Result(tokens_served(queued) / tokens_served(direct), percentile(waits, 0.95), max(waits))
