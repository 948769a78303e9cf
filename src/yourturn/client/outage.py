"""Riding out a server's restart."""

import time
from collections.abc import Callable

from yourturn.types.errors import Refused, Unreachable, YourturnError
from yourturn.types.reasons import Code

PATIENCE_S = 900.0


class Outage:
    """Says how long to pause before trying again, until the server has been away for `patience_s`."""

    def __init__(self, patience_s: float, on_start: Callable[[Unreachable], object] | None = None) -> None:
        self._patience_s, self._on_start = patience_s, on_start
        self._since: float | None = None

    def pause_s(self, error: YourturnError) -> float:
        """Raises `error` if trying again would not help."""
        if isinstance(error, Refused) and error.reason.code == Code.SHUTTING_DOWN:
            error = Unreachable(str(error))
        if not isinstance(error, Unreachable):
            raise error
        now = time.monotonic()
        if self._since is None:
            self._since = now
            if self._on_start:
                self._on_start(error)
        if now - self._since >= self._patience_s:
            raise error
        return min(max(0.05, (now - self._since) / 4), 1.0)

    def end(self) -> None:
        self._since = None


class Deadline:
    """How long each call of a wait may block."""

    def __init__(self, ticket_id: str, timeout_s: float | None) -> None:
        self._ticket_id, self._timeout_s, self._start = ticket_id, timeout_s, time.monotonic()

    def next_s(self) -> int:
        return 20 if self._timeout_s is None else max(0, min(20, round(self._left_s() + 0.499)))

    def check(self) -> None:
        if self._timeout_s is not None and self._left_s() <= 0:
            raise TimeoutError(f"Ticket {self._ticket_id} has not ended after {self._timeout_s:g} s.")

    def _left_s(self) -> float:
        return self._start + (self._timeout_s or 0) - time.monotonic()
