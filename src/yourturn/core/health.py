"""Noticing an engine that answers its probes and does no work."""

_FIRST_REST_S = 30.0
_LONGEST_REST_S = 300.0


class Health:
    """An ejected backend rests, and is then trusted with one request at a time until one gets somewhere."""

    def __init__(self) -> None:
        self.resting_until = 0.0
        self.ejections = 0  # Since it last made progress.
        self._silent_s = 0.0  # Earlier spells count too, or callers who give up early would hide a stall.
        self._silent_since: float | None = None

    def busy(self, now: float) -> None:
        self._silent_since = now

    def idle(self, now: float) -> None:
        self._silent_s, self._silent_since = self.silent_s(now), None

    def heard(self, now: float) -> None:
        self._silent_s, self._silent_since = 0.0, now
        self.resting_until, self.ejections = 0.0, 0

    def silent_s(self, now: float) -> float:
        """How long it has held work without producing anything."""
        return self._silent_s + (0.0 if self._silent_since is None else now - self._silent_since)

    def eject(self, now: float) -> None:
        self.resting_until = now + min(_LONGEST_REST_S, _FIRST_REST_S * 2 ** min(self.ejections, 8))
        self.ejections += 1
        self._silent_s, self._silent_since = 0.0, now
