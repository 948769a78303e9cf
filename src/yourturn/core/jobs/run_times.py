"""How long jobs run, learned from those that finished or reached their time limit."""

from bisect import bisect_left, bisect_right, insort
from collections import OrderedDict, deque
from collections.abc import Hashable
from itertools import islice
from statistics import median

from yourturn.core.jobs.job import Job, Needs

_LATEST = 5  # Runs from which the next is expected.
_KEPT = 50  # Runs from which the rest of a running job is.
_ENOUGH = 20
_SEVERAL = 5  # Runs under other labels that it takes to outweigh a time limit.
_FURTHEST = 0.9
_MOST_KINDS = 50_000


class _Runs:
    __slots__ = ("in_order", "latest", "usual_s")

    def __init__(self) -> None:
        self.latest: deque[float] = deque()
        self.in_order: list[float] = []
        self.usual_s = 0.0

    def add(self, run_s: float) -> None:
        if len(self.latest) == _KEPT:
            del self.in_order[bisect_left(self.in_order, self.latest.popleft())]
        self.latest.append(run_s)
        insort(self.in_order, run_s)
        self.usual_s = median(islice(reversed(self.latest), _LATEST))

    def longer_than(self, ran_s: float, quantile: float) -> float | None:
        first = bisect_right(self.in_order, ran_s)
        longer = len(self.in_order) - first
        return self.in_order[first + int(quantile * longer)] if longer else None


class RunTimes:
    """A job is judged by its user's runs of the same label and size, or else by its own estimate, or else
    by its user's runs of that size, or else by its time limit. With none of these, it is unknown."""

    def __init__(self) -> None:
        self._kinds: OrderedDict[Hashable, _Runs] = OrderedDict()
        self._anyones = _Runs()

    def learn(self, user: str, label: str, needs: Needs, run_s: float) -> None:
        self._anyones.add(run_s)
        for kind in (_kind(user, label, needs), _kind(user, None, needs)):
            self._kinds.setdefault(kind, _Runs()).add(run_s)
            self._kinds.move_to_end(kind)
        while len(self._kinds) > _MOST_KINDS:
            self._kinds.popitem(last=False)

    def is_known(self, job: Job) -> bool:
        return bool(job.estimate_s or job.time_limit_s or self._runs(job))

    def expected_s(self, job: Job) -> float | None:
        """Of its next attempt."""
        if job.ran_before_s:
            return self.left_s(job, 0.0)
        runs = self._runs(job)
        return _within(runs.usual_s, job.time_limit_s) if runs else _declared_s(job)

    def passing_s(self, job: Job) -> float | None:
        """The same, for backfill. Others pay if it is too short, so history never shortens an estimate."""
        expected_s = self.expected_s(job)
        if expected_s is None or not job.estimate_s:
            return expected_s
        return max(expected_s, _within(job.estimate_s - job.ran_before_s, job.time_limit_s))

    def left_s(self, job: Job, ran_s: float) -> float:
        """After an attempt has run this long: by the runs that lasted longer, or else as long again."""
        return _left_s(job, ran_s, self._runs(job), 0.5)

    def drawn_s(self, job: Job, ran_s: float, quantile: float) -> float | None:
        """The same, for a forecast. Once there are enough, anyone's runs stand in for an unknown job's."""
        runs = self._runs(job)
        if not runs and not _declared_s(job) and len((runs := self._anyones).latest) < _ENOUGH:
            return None
        return _left_s(job, ran_s, runs, quantile)

    def _runs(self, job: Job) -> _Runs | None:
        if (alike := self._kinds.get(_kind(job.user, job.label, job.needs))) or job.estimate_s:
            return alike
        others = self._kinds.get(_kind(job.user, None, job.needs))
        return None if others and job.time_limit_s and len(others.latest) < _SEVERAL else others


def _kind(user: str, label: str | None, needs: Needs) -> Hashable:
    return user, label, needs.gpus, needs.nodes, needs.gpu_type


def _left_s(job: Job, ran_s: float, runs: _Runs | None, quantile: float) -> float:
    """Past all that is known, the chance to last k times as long is taken as 1 in k."""
    done_s = job.ran_before_s + ran_s
    whole_s = (runs and runs.longer_than(done_s, quantile)) or _declared_s(job)
    if not whole_s or whole_s <= done_s:
        whole_s = done_s / (1 - min(quantile, _FURTHEST))
    left_s = whole_s - done_s
    return left_s if job.time_limit_s is None else min(left_s, max(0.0, job.time_limit_s - ran_s))


def _declared_s(job: Job) -> float | None:
    return _within(job.estimate_s, job.time_limit_s) if job.estimate_s else job.time_limit_s


def _within(seconds: float, most_s: float | None) -> float:
    return seconds if most_s is None else min(seconds, most_s)
