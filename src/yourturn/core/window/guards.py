"""Ceilings that hold a window below what the engine would take."""

import math

from yourturn.core.window.gauge import Load

_PERIOD_S = 0.5
_QUICK_GAP_S = 0.03  # Faster than anyone reads.
_SUFFERING = 1.5
_LINGER_S = 60.0


class TokenGapGuard:
    """Shrinks while the mean gap between streamed tokens is too long, and creeps back when it is not."""

    def __init__(self) -> None:
        self.ceiling: int | None = None
        self._since = 0.0
        self._gaps_s = 0.0
        self._tokens = 0

    def observe(self, gap_s: float, tokens: int, max_gap_s: float, in_flight: int, now: float) -> None:
        self._gaps_s += gap_s
        self._tokens += tokens
        if now - self._since < _PERIOD_S or self._tokens < in_flight:
            return
        if self._gaps_s / self._tokens > max_gap_s:
            # From what runs, not from the last ceiling: a cut takes effect only as requests end.
            self.ceiling = max(1, int(in_flight * 0.9))
        elif self.ceiling is not None and in_flight >= self.ceiling:
            self.ceiling += max(1, self.ceiling // 20)
        self._since, self._gaps_s, self._tokens = now, 0.0, 0


class SpareGuard:
    """Holds spare work down while the streams of other tiers are slower than they should be.

    Where no target is set, that is half as slow again as they are with no spare work beside them.
    Nothing that runs is interrupted, so the ceiling lingers for the next such stream to benefit. It does
    not where they were slow with no spare work to blame.
    """

    def __init__(self) -> None:
        self.running = 0
        self._ceiling: int | None = None
        self._blamed = False
        self._clear_gap_s = math.inf
        self._since = self._heard_at = -math.inf
        self._gaps_s = self._allowed_s = 0.0
        self._tokens = 0

    def holds(self, now: float) -> bool:
        return self._ceiling is not None and self.running >= self._ceiling and not self._lapsed(now)

    def observe(self, gap_s: float, tokens: int, max_gap_s: float | None, now: float) -> None:
        if self._lapsed(now):
            self._ceiling, self._blamed = None, False
        if now - self._heard_at >= _LINGER_S:
            self._begin(now)
        self._heard_at = now
        self._gaps_s += gap_s
        self._allowed_s += tokens * (max_gap_s or self._usual_target_s())
        self._tokens += tokens
        if now - self._since < _PERIOD_S or self._tokens < 4:
            return
        headroom = self._allowed_s / max(1e-9, self._gaps_s)
        if self.running <= 1:  # It may creep up, in case the model has changed.
            self._clear_gap_s = min(self._gaps_s / self._tokens, self._clear_gap_s * 1.01)
        if headroom < 1:
            self._ceiling = max(1, int(self.running * min(0.9, headroom)))
            self._blamed |= self.running > 0
        elif self._ceiling is not None and self.running >= self._ceiling:
            self._ceiling += int(self._ceiling * min(0.25, (headroom - 1) / 2)) or int(headroom > 1.1)
        self._begin(now)

    def _lapsed(self, now: float) -> bool:
        return now - self._heard_at >= (_LINGER_S if self._blamed else 2 * _PERIOD_S)

    def _usual_target_s(self) -> float:
        known = self._clear_gap_s < math.inf
        return max(_QUICK_GAP_S, _SUFFERING * self._clear_gap_s) if known else _QUICK_GAP_S

    def _begin(self, now: float) -> None:
        self._since, self._gaps_s, self._allowed_s, self._tokens = now, 0.0, 0.0, 0


def kv_ceiling(load: Load, max_usage: float, in_flight: int) -> int | None:
    """How many requests like those now running would fill the KV cache to its limit."""
    if load.kv_usage is None or load.kv_usage < 1e-6:
        return None
    if load.kv_usage > max_usage:
        return max(1, int(load.ours_running(in_flight) * max_usage / load.kv_usage))
    running = load.running or in_flight
    return max(1, int(running * max_usage / load.kv_usage)) if running else None
