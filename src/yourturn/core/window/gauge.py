"""A limit learned from the engine's own count of waiting requests."""

from dataclasses import dataclass

from yourturn.core.stats import Fading

SPARE_S = 0.2  # How much work, in time, should wait inside the engine so that it never runs dry.
STALE_S = 3.0  # Longer than SGLang takes between updates.
_SPAN_S = 1.0


@dataclass(frozen=True, slots=True)
class Load:
    """One reading of an engine's gauges. They count traffic that bypasses the gateway too."""

    waiting: int
    running: int | None = None
    kv_usage: float | None = None

    def ours_running(self, in_flight: int) -> int:
        """The lower of two estimates: one is high when the reading is old, the other under bypass."""
        ours = max(0, in_flight - self.waiting)
        return ours if self.running is None else min(ours, self.running)


class GaugeLimit:
    """Readings only move the limit. Dispatch counts our own requests, so it cannot overshoot."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.load: Load | None = None
        self.trusted_until = 0.0
        self._finished = Fading()
        self._step = 0

    def elapse(self, busy_s: float) -> None:
        self._finished.fade(busy_s, _SPAN_S)

    def finished(self) -> None:
        self._finished.total += 1

    def read(self, load: Load, in_flight: int, wanted_more: bool, busy_s: float) -> None:
        """A repeated reading moves nothing, and is believed only while it squares with our own count."""
        repeated, self.load = load == self.load, load
        if repeated and load.running is not None and load.running + load.waiting != in_flight:
            return
        if repeated and load.running is None and (load.waiting or wanted_more):
            return
        self.trusted_until = busy_s + STALE_S
        ours = load.ours_running(in_flight)
        spare = max(1, round(self._finished.total / _SPAN_S * SPARE_S))
        if load.waiting:
            self._step = 0
            if wanted_more or load.waiting > spare:
                self.limit = ours + spare
        elif wanted_more:
            self._step = max(spare, min(2 * self._step, ours // 4))
            self.limit = max(self.limit, ours + self._step)
