"""Finding the jobs whose cards have shown no activity for too long. Unknown activity is never idleness."""

import math

from yourturn.core.jobs.job import Job
from yourturn.core.jobs.pool import Pool
from yourturn.types.reasons import Code, Reason
from yourturn.types.units import show_duration


class Idleness:
    def __init__(self) -> None:
        self._quiet_since: dict[str, float] = {}

    def report(self, card_id: str, active: bool | None, now: float) -> None:
        if active is False:
            self._quiet_since.setdefault(card_id, now)
        else:
            self._quiet_since.pop(card_id, None)

    def due_at(self, pool: Pool) -> float:
        return min(self._ends(pool).values(), default=math.inf)

    def idle(self, pool: Pool, now: float) -> list[tuple[Job, Reason]]:
        if not (jobs := [job for job, at in self._ends(pool).items() if at <= now]):
            return []
        quiet = show_duration(pool.board.rules.jobs.idle_timeout_s or 0.0)
        reason = Reason(Code.IDLE, f"Its cards showed no activity for {quiet} (jobs.idle_timeout).")
        return [(job, reason) for job in jobs]

    def _ends(self, pool: Pool) -> dict[Job, float]:
        if (timeout_s := pool.board.rules.jobs.idle_timeout_s) is None:
            return {}
        ends = {}
        for job in pool.running:
            quiet = [
                self._quiet_since.get(card, math.inf) for booking in job.bookings for card in booking.cards
            ]
            if quiet and not job.stop and not job.engine:
                ends[job] = max(job.started_at or 0.0, *quiet) + timeout_s
        return ends
