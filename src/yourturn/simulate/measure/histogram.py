"""Waits, counted in buckets that each span 2%, so a percentile is within 1%."""

import itertools
import math
from array import array
from bisect import bisect_left

_SHORTEST_S = 1e-4
_LOG_SPAN = math.log(1.02)
_BUCKETS = 1500  # Up to 25 years.


class Histogram:
    def __init__(self) -> None:
        self.count = 0
        self._total_s = 0.0
        self._least_s, self._most_s = math.inf, 0.0
        self._buckets = array("L", [0]) * _BUCKETS

    def add(self, wait_s: float) -> None:
        self.count += 1
        self._total_s += wait_s
        self._least_s, self._most_s = min(self._least_s, wait_s), max(self._most_s, wait_s)
        self._buckets[min(_BUCKETS - 1, int(math.log(max(1.0, wait_s / _SHORTEST_S)) / _LOG_SPAN))] += 1

    def mean(self) -> float | None:
        return self._total_s / self.count if self.count else None

    def percentile(self, share: float) -> float | None:
        """By nearest rank."""
        if not self.count:
            return None
        index = bisect_left(list(itertools.accumulate(self._buckets)), math.ceil(share * self.count))
        return min(self._most_s, max(self._least_s, _SHORTEST_S * math.exp((index + 0.5) * _LOG_SPAN)))


class Exact:
    """The same, for waits that are few enough to keep."""

    def __init__(self) -> None:
        self._waits: list[float] = []
        self.add = self._waits.append

    @property
    def count(self) -> int:
        return len(self._waits)

    def mean(self) -> float | None:
        return math.fsum(self._waits) / self.count if self._waits else None

    def percentile(self, share: float) -> float | None:
        self._waits.sort()
        return self._waits[math.ceil(share * self.count) - 1] if self._waits else None
