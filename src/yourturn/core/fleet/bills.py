"""Requests on managed engines count against their users' fair share of the pool."""

from collections import Counter

from yourturn.core.jobs.scheduler import JobScheduler
from yourturn.core.ticket import Ticket

_LEAST_S = 10.0  # Callers can invent names, and an account is remembered for months.
_MOST_OWING = 10_000


class Bills:
    def __init__(self, jobs: JobScheduler) -> None:
        self._jobs = jobs
        self._owed_ms: Counter[tuple[str, str | None]] = Counter()

    def add(self, ticket: Ticket, now: float) -> None:
        if len(self._owed_ms) >= _MOST_OWING:
            self._owed_ms = Counter(dict(self._owed_ms.most_common(_MOST_OWING // 2)))
        account = ticket.user, ticket.team
        self._owed_ms[account] += round(1000 * ticket.gpu_s)
        if self._owed_ms[account] >= 1000 * _LEAST_S:
            self._jobs.charge(*account, self._owed_ms.pop(account) / 1000, now)
