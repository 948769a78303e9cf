"""Ceilings that hold a window below what the engine would take. Both are off unless set."""

from yourturn.core.window.gauge import Load

_PERIOD_S = 0.5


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


def kv_ceiling(load: Load, max_usage: float, in_flight: int) -> int | None:
    """How many requests like those now running would fill the KV cache to its limit."""
    if load.kv_usage is None or load.kv_usage < 1e-6:
        return None
    if load.kv_usage > max_usage:
        return max(1, int(load.ours_running(in_flight) * max_usage / load.kv_usage))
    running = load.running or in_flight
    return max(1, int(running * max_usage / load.kv_usage)) if running else None
