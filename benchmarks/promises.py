"""Forecasts, deadlines and prefix routing, on simulated engines.

usage: python -m benchmarks.promises TRACES_DIR [forecasts|deadlines|routing]...

The folder holds azure2023_conv.csv and azure2023_code.csv (Patel et al., ISCA 2024; CC BY 4.0),
vtc_arena.csv (Sheng et al., OSDI 2024) and mooncake_conversation.jsonl (Qin et al., FAST 2025).
"""

import itertools
import math
import random
import statistics
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.scenarios import FAST, Gauge, live_gauge, percentile
from yourturn.core.rules import TIERS, Rules, TierRules, UserRules
from yourturn.simulate.direct import play_direct
from yourturn.simulate.engine import PRESETS, EngineSpec
from yourturn.simulate.replay import Call, Replay
from yourturn.simulate.traces import Request, deal, open_trace

GAUGES: dict[str, Gauge | None] = {"gauge": live_gauge, "no gauge": None}


def read(path: Path) -> list[Request]:
    with open_trace(path) as trace:
        return list(trace)


def as_calls(requests: Iterable[Request], speed: float = 1.0) -> list[Call]:
    return [Call(r.at / speed, r.user, r.tokens_in, r.tokens_out, blocks=r.blocks) for r in requests]


def capacity(requests: list[Request]) -> float:
    """Requests a second that `fast-256` finishes when it always has a queue."""
    calls = as_calls(requests, math.inf)
    play_direct(calls, FAST)
    return len(calls) / max(call.ended_at or 0 for call in calls)


def play(
    calls: list[Call], spec: EngineSpec, gauge: Gauge | None, rules: Rules | None = None, **more: int
) -> None:
    replay = Replay(spec, rules, gauge=gauge, **more)
    replay.add(calls)
    replay.run()


def forecasts(folder: Path) -> Iterator[str]:
    yield "| trace | waits over 2 s | within eta_max | median error of eta | never started |"
    yield "|---|---|---|---|---|"
    arena = read(folder / "vtc_arena.csv")
    runs = [("Arena", arena, 1.0, PRESETS["a10g-7b"])]
    for name in ("conv", "code"):
        requests = read(folder / f"azure2023_{name}.csv")
        speed = 1.2 * capacity(requests) / (len(requests) / requests[-1].at)
        runs += [(f"Azure {name}, deal {n}", list(deal(requests, 20, n)), speed, FAST) for n in range(3)]
    for (name, requests, speed, spec), (signal, gauge) in itertools.product(runs, GAUGES.items()):
        play(calls := as_calls(requests, speed), spec, gauge)
        waits = [(c.dispatched_at - c.at, c.forecast) for c in calls if c.dispatched_at is not None]
        waits = [(wait, forecast) for wait, forecast in waits if wait > 2]
        # A wait that was forecast as unknown counts against both figures.
        held = sum(bool(f and f.eta_max_s and wait <= f.eta_max_s) for wait, f in waits) / len(waits)
        error = statistics.median(abs(f.eta_s / wait - 1) if f and f.eta_s else math.inf for wait, f in waits)
        unserved = sum(call.dispatched_at is None for call in calls)
        yield f"| {name}, {signal} | {len(waits):,} | {held:.1%} | {error:.1%} | {unserved} |"


def deadlines(folder: Path) -> Iterator[str]:
    """Poisson arrivals at twice capacity for 300 s. A fifth are interactive, with a deadline of 2 s."""
    yield "| the rest | interactive started in 2 s | first token in 2 s | throughput |\n|---|---|---|---|"
    requests, seconds = read(folder / "azure2023_conv.csv"), 300
    rate, chance = 2 * capacity(requests), random.Random(1)
    times = itertools.takewhile(
        lambda at: at < seconds, itertools.accumulate(iter(lambda: chance.expovariate(rate), 0))
    )
    arrivals = [(at, chance.random() < 0.2, r) for at, r in zip(times, deal(requests, 20), strict=False)]
    tiers = TIERS | {"interactive": TierRules(max_wait_s=2)}
    rules = Rules(tiers=tiers, defaults=UserRules(max_tier="interactive"))

    def run(rest: str, gauge: Gauge | None) -> list[Call]:
        calls = [
            Call(
                at, r.user, r.tokens_in, r.tokens_out, direct=not rest, tier="interactive" if urgent else rest
            )
            for at, urgent, r in arrivals
        ]
        replay = Replay(FAST, rules, gauge=gauge, forecasts=False)
        replay.add(calls)
        replay.run(seconds)
        return calls

    def tokens(calls: list[Call]) -> int:
        return sum(call.tokens_in + call.generated for call in calls if call.generated)

    full = tokens(run("", None))
    for rest, (signal, gauge) in itertools.product(("standard", "batch"), GAUGES.items()):
        calls = run(rest, gauge)
        urgent = [call for call in calls if call.tier == "interactive" and call.at < seconds - 2]
        started = sum((call.dispatched_at or math.inf) - call.at <= 2 for call in urgent) / len(urgent)
        heard = sum((call.first_token_at or math.inf) - call.at <= 2 for call in urgent) / len(urgent)
        yield f"| {rest}, {signal} | {started:.1%} | {heard:.1%} | {tokens(calls) / full:.1%} |"


def routing(folder: Path) -> Iterator[str]:
    yield "| routing | hit rate | of the ceiling | busiest replica: requests, tokens | p95 first token |"
    yield "|---|---|---|---|---|"
    requests, spec = read(folder / "mooncake_conversation.jsonl"), replace(FAST, cache_tokens=math.inf)

    def hit_rate(calls: list[Call]) -> float:
        return sum(call.cached_tokens for call in calls) / sum(call.tokens_in for call in calls)

    play_direct(alone := as_calls(requests), spec)
    play_direct(in_turn := as_calls(requests), spec, 4)
    runs = {"round-robin, direct": in_turn}
    for speed, (signal, gauge) in itertools.product((1, 3), GAUGES.items()):
        play(calls := as_calls(requests, speed), spec, gauge, replicas=4)
        runs[f"{speed} x the rate, {signal}"] = calls
    for name, calls in runs.items():
        counts, tokens = Counter(call.replica for call in calls), Counter[int | None]()
        for call in calls:
            tokens[call.replica] += call.tokens_in - call.cached_tokens + call.generated
        busiest = ", ".join(f"{4 * max(load.values()) / load.total():.2f} x" for load in (counts, tokens))
        p95 = percentile([(call.first_token_at or math.inf) - call.at for call in calls], 0.95)
        hits = hit_rate(calls)
        yield f"| {name} | {hits:.1%} | {hits / hit_rate(alone):.1%} | {busiest} | {p95:.1f} s |"


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for table in (forecasts, deadlines, routing):
        if table.__name__ in (sys.argv[2:] or [table.__name__]):
            for row in table(Path(sys.argv[1])):
                print(row, flush=True)
            print()
