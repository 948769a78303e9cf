"""Virtual time: it jumps from one event to the next."""

import itertools
import math
from collections.abc import Callable
from heapq import heappop, heappush


class Clock:
    def __init__(self) -> None:
        self.now = 0.0
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()

    def at(self, time: float, event: Callable[[], None]) -> None:
        heappush(self._events, (max(time, self.now), next(self._order), event))

    def step(self, until: float = math.inf) -> bool:
        """Run the next event, if one is due by then."""
        if not self._events or self._events[0][0] > until:
            return False
        self.now, _, event = heappop(self._events)
        event()
        return True


class Timer:
    """An event that can be moved."""

    def __init__(self, clock: Clock, event: Callable[[], None]) -> None:
        self.due = math.inf
        self._clock, self._event = clock, event

    def set(self, due: float) -> None:
        self.due = due
        self._clock.at(due, self._ring)

    def _ring(self) -> None:
        if self.due <= self._clock.now:
            self.due = math.inf
            self._event()
