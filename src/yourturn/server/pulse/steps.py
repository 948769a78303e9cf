"""Traffic and use, summed over fixed steps of time."""

import heapq
import math
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import TypeVar

import msgspec

from yourturn.types.pulse import Series, Traffic
from yourturn.types.reasons import Code

K = TypeVar("K")
N = TypeVar("N", int, float)

OTHERS = ""

_USERS_A_STEP = 100
_SHORTEST_S = 0.001
_LOG_SPAN = math.log(1.1)  # So a percentile is within 5%.
_MISSED = (Code.DEADLINE, Code.EXPIRED, Code.BATCH_EXPIRED)


class Step(msgspec.Struct, omit_defaults=True):
    done: int = 0
    failed: int = 0
    tokens_out: int = 0
    refusals: dict[str, int] = {}
    waits: dict[int, int] = {}  # By bucket.
    waiting: int | None = None  # The peak. None where the server was not running.
    running: int | None = None
    tokens: dict[str, float] = {}  # By user.
    gpu_seconds: dict[str, float] = {}

    def waited(self, wait_s: float) -> None:
        bucket = int(math.log(wait_s / _SHORTEST_S) / _LOG_SPAN) if wait_s >= _SHORTEST_S else -1
        self.waits[bucket] = self.waits.get(bucket, 0) + 1

    def add(self, other: "Step") -> None:
        self.add_traffic(other)
        if other.waiting is not None and other.running is not None:
            self.waiting = max(self.waiting or 0, other.waiting)
            self.running = max(self.running or 0, other.running)
        for mine, theirs in ((self.tokens, other.tokens), (self.gpu_seconds, other.gpu_seconds)):
            add_up(mine, theirs)
            _sum_the_lightest(mine)

    def add_traffic(self, other: "Step") -> None:
        self.done += other.done
        self.failed += other.failed
        self.tokens_out += other.tokens_out
        add_up(self.refusals, other.refusals)
        add_up(self.waits, other.waits)

    def traffic(self, seconds: float) -> Traffic:
        missed = sum(self.refusals.get(code, 0) for code in _MISSED)
        p50, p95, p99 = self._percentiles(0.5, 0.95, 0.99)
        return Traffic(
            seconds=round(seconds, 1),
            done=self.done,
            failed=self.failed,
            refused=sum(self.refusals.values()) - missed,
            missed=missed,
            refusals=dict(self.refusals),
            requests_per_s=round(self.done / seconds, 4),
            tokens_per_s=round(self.tokens_out / seconds, 2),
            wait_p50_s=p50,
            wait_p95_s=p95,
            wait_p99_s=p99,
        )

    def _percentiles(self, *shares: float) -> list[float | None]:
        if not (buckets := sorted(self.waits)):
            return [None] * len(shares)
        counts = list(accumulate(map(self.waits.__getitem__, buckets)))
        found = (buckets[bisect_left(counts, math.ceil(share * counts[-1]))] for share in shares)
        return [0.0 if at < 0 else round(_SHORTEST_S * math.exp((at + 0.5) * _LOG_SPAN), 4) for at in found]


class Span:
    """The last `length` steps, numbered from 1970."""

    def __init__(self, step_s: int, length: int) -> None:
        self.step_s, self.length = step_s, length
        self.steps: dict[int, Step] = {}
        self.unsaved: set[int] = set()

    def add(self, more: Step, now: float) -> None:
        if (number := int(now // self.step_s)) not in self.steps:
            self.steps = {old: step for old, step in self.steps.items() if old > number - self.length}
            self.unsaved &= self.steps.keys()
        self.steps.setdefault(number, Step()).add(more)
        self.unsaved.add(number)

    def start(self, now: float) -> float:
        return (now // self.step_s - self.length + 1) * self.step_s

    def window(self, now: float) -> list[Step]:
        last = int(now // self.step_s)
        return [self.steps.get(number) or Step() for number in range(last - self.length + 1, last + 1)]

    def traffic(self, now: float, since: float, last: int | None = None) -> Traffic:
        """Over the `last` steps, or all. Rates leave out the time before the first figure, at `since`."""
        steps = self.window(now)[-(last or self.length) :]
        seconds = (len(steps) - 1) * self.step_s + now % self.step_s
        return _summed(steps).traffic(max(1.0, min(seconds, now - since)))

    def series(self, now: float, since: float) -> Series:
        steps, start = self.window(now), self.start(now)
        begins = (start + at * self.step_s for at in range(self.length))
        lengths = (max(1.0, min(now, begin + self.step_s) - max(since, begin)) for begin in begins)
        rows = [step.traffic(seconds) for step, seconds in zip(steps, lengths, strict=True)]
        return Series(
            start=start,
            step_s=self.step_s,
            waiting=[step.waiting for step in steps],
            running=[step.running for step in steps],
            requests_per_s=[row.requests_per_s for row in rows],
            tokens_per_s=[row.tokens_per_s for row in rows],
            refused=[row.refused for row in rows],
            missed=[row.missed for row in rows],
            wait_p50_s=[row.wait_p50_s for row in rows],
            wait_p95_s=[row.wait_p95_s for row in rows],
            wait_p99_s=[row.wait_p99_s for row in rows],
        )


def add_up(sums: dict[K, N], more: Mapping[K, N]) -> None:
    for key, amount in more.items():
        sums[key] = sums.get(key, 0) + amount


def _summed(steps: Iterable[Step]) -> Step:
    total = Step()
    for step in steps:
        total.add_traffic(step)
    return total


def _sum_the_lightest(use: dict[str, float]) -> None:
    """Callers can invent names."""
    if len(use) > 2 * _USERS_A_STEP:
        lightest = heapq.nsmallest(len(use) - _USERS_A_STEP, use, key=use.__getitem__)
        rest = sum(map(use.pop, lightest))
        add_up(use, {OTHERS: rest})
