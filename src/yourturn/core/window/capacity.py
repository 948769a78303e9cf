"""How many requests an engine runs when it is full, where nobody has said. Shares are shares of this."""

_GROWTH = 1.05
_LIFE_S = 600.0
_LAPSE_S = 1.0


class Capacity:
    """The window goes on turning work away, and the number that run has stopped growing.

    An engine that is kept below capacity cannot show that it has grown. So an estimate is dropped after
    it has held work back for ten minutes, and the engine fills once to give another.
    """

    def __init__(self) -> None:
        self.known: int | None = None
        self._peak = self._peak_before = 0
        self._since = self._full_at = self._held_at = 0.0
        self._held_s = 0.0

    def full(self, running: int, period_s: float, now: float) -> None:
        if now - self._full_at > _LAPSE_S or now - self._held_at < _LAPSE_S:
            self._since, self._peak, self._peak_before = now, 0, 0
        self._full_at, self._peak = now, max(self._peak, running)
        if now - self._since >= period_s:
            if 0 < self._peak <= self._peak_before * _GROWTH:
                self.known, self._held_s = max(self._peak, self._peak_before), 0.0
            self._since, self._peak, self._peak_before = now, 0, self._peak

    def holds_back(self, now: float) -> None:
        self._held_s += min(_LAPSE_S, now - self._held_at)
        self._held_at = now
        if self._held_s > _LIFE_S:
            self.known, self._held_s = None, 0.0
