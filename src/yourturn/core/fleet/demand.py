"""How many replicas a model needs: from what runs, and from a backlog that will not clear by itself."""

import math
from typing import NamedTuple

from yourturn.core.rules import EngineRules

_SMOOTHING_S = 30.0
_SETTLING_S = 300.0
_SURPRISE = 2.0  # In standard deviations of the number that run.
_QUEUED_INSIDE = 1  # What a learned window keeps waiting in a full engine.
_NOISE = 0.05  # Of a replica.
_SUSTAINED_S = 3.0
_STANDING_S = 20.0  # Chance alone makes shorter queues.
_FULLEST = 0.8  # A replica is kept if the rest would be fuller than this, or it would soon be back.


class Reading(NamedTuple):
    """`running`, `waiting` and `backlog_s` leave out the batch tier, which fills idle time and adds none."""

    in_use: bool  # By work of any tier, since the last reading.
    ready: int
    running: int
    waiting: int
    backlog_s: float | None
    capacity: float | None  # Of one replica.


class Demand:
    def __init__(self) -> None:
        self.wanted = 0
        self.pressed = False  # By a backlog that another replica would shorten.
        self.used_at = -math.inf
        self._recent = 0.0  # In replicas.
        self._load = 0.0  # The same, without what chance explains.
        self._capacity: float | None = None
        self._held = 0.0  # What a full replica has been seen to run.
        self._at: float | None = None
        self._ready = self._first_waiting = 0
        self._queued_since: float | None = None
        self._needed_at: dict[int, float] = {}  # When each number of replicas was last needed.

    @property
    def _deviation(self) -> float:
        """How far chance takes the load. Independent callers make the number that run a Poisson count."""
        return math.sqrt(self._load / self._capacity) if self._capacity else 0.0

    def observe(self, reading: Reading, rules: EngineRules, load_s: float | None, now: float) -> None:
        ready = reading.ready
        if reading.in_use:
            self.used_at = now
        self._smooth(reading, now)
        if now - self.used_at >= rules.idle_after_s:
            self._load = self._recent = 0.0
            self._needed_at.clear()
        need = max(reading.in_use, min(ready, math.ceil(self._load + self._deviation - _NOISE)))
        for_backlog = self._for_backlog(reading, load_s or 0.0, now)
        self.pressed = for_backlog > ready
        self.wanted = min(rules.max, max(rules.min, max(need, for_backlog) + rules.spare))
        self._needed_at[max(self.wanted, min(ready, math.ceil(self._load / _FULLEST - _NOISE)))] = now

    def inherit(self, count: int, now: float) -> None:
        """Replicas of an earlier server are taken to have been in use until now."""
        self._needed_at[count] = self.used_at = now

    def most_within(self, span_s: float, now: float) -> int:
        return max([self.wanted, *(count for count, at in self._needed_at.items() if now - at < span_s)])

    def _smooth(self, reading: Reading, now: float) -> None:
        """The load settles slowly, or each chance peak would hold a replica. A real jump drags it along."""
        elapsed_s, self._at = 0.0 if self._at is None else now - self._at, now
        self._learn_capacity(reading, elapsed_s)
        if not self._capacity:
            return
        load = reading.running / self._capacity
        self._recent += (load - self._recent) * _weight(elapsed_s, _SMOOTHING_S)
        self._load += (load - self._load) * _weight(elapsed_s, _SETTLING_S)
        chance = _SURPRISE * self._deviation
        self._load = min(max(self._load, self._recent - chance), self._recent + chance)

    def _learn_capacity(self, reading: Reading, elapsed_s: float) -> None:
        """A lightly loaded replica's window takes itself for full too soon.

        To believe it would add replicas, which are lighter still. So what full ones run counts too.
        """
        if reading.ready and reading.running:
            each = reading.running / reading.ready
            if reading.waiting and not self._held:
                self._held = each
            elif reading.waiting or each > self._held > 0:
                self._held += (each - self._held) * _weight(elapsed_s, _SMOOTHING_S)
        seen = self._held and max(1.0, self._held - _QUEUED_INSIDE)
        self._capacity = max(seen, reading.capacity or 0.0) or self._capacity

    def _for_backlog(self, reading: Reading, load_s: float, now: float) -> int:
        """What waits shows only part of a backlog's life, since more keeps coming.

        So a line that has stood for long is expected to stand as long again, or to go on shrinking as it has.
        """
        ready, grew, self._ready = reading.ready, reading.ready > self._ready, reading.ready
        if not reading.waiting:
            self._queued_since = None
            return 0
        if grew or self._queued_since is None:
            self._queued_since, self._first_waiting = now, reading.waiting
        stood_s, backlog_s = now - self._queued_since, reading.backlog_s or 0.0
        shrunk = self._first_waiting - reading.waiting
        stands_s = stood_s * reading.waiting / shrunk if shrunk > 0 else stood_s
        clears_s = max(backlog_s, stands_s if stood_s >= _STANDING_S else 0.0)
        if stood_s < _SUSTAINED_S or clears_s <= load_s:
            return 0
        enough = int(ready * backlog_s / max(load_s, _SUSTAINED_S))  # Each still works as long as it loads.
        return max(ready + 1, min(2 * ready, enough))


def _weight(elapsed_s: float, span_s: float) -> float:
    return -math.expm1(-elapsed_s / span_s)
