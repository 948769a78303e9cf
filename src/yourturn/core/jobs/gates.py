"""What keeps a job out of the line: the jobs that it comes after, and its array's limit."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Container
from operator import attrgetter

from sortedcontainers import SortedKeyList

from yourturn.core.jobs.job import Job
from yourturn.types.tickets import State


class _Seats:
    """An array has only as many jobs running or in line as its limit allows."""

    def __init__(self) -> None:
        self.taken: set[Job] = set()
        self.wanted: SortedKeyList[Job, int] = SortedKeyList(key=attrgetter("seq"))


class Gates:
    """Jobs in `stirred` may have been let in or shut out, and must be filed again."""

    def __init__(self) -> None:
        self.stirred: OrderedDict[Job, None] = OrderedDict()
        self.awaited: dict[Job, set[str]] = {}
        self._dependents: defaultdict[str, dict[Job, None]] = defaultdict(dict)
        self._members: Counter[str] = Counter()  # That are open, by array.
        self._seats: defaultdict[str, _Seats] = defaultdict(_Seats)

    def add(self, job: Job, open_ids: Container[str]) -> None:
        unstarted = job.state in (State.WAITING, State.HELD) and not job.has_run
        if unstarted and (
            awaited := {name for name in job.after if name in open_ids or name in self._members}
        ):
            self.awaited[job] = awaited
            for other in awaited:
                self._dependents[other][job] = None
        if job.array is not None:
            self._members[job.array] += 1

    def lets_in(self, job: Job) -> bool:
        """Whether it belongs in the line. Ask whenever its state has changed."""
        ready = job.state is State.WAITING and job not in self.awaited
        if job.array is None or job.array_limit is None:
            return ready
        seats, running = self._seats[job.array], job.state in (State.RUNNING, State.STOPPING)
        seats.wanted.discard(job)
        seats.taken.discard(job)
        if running or (ready and len(seats.taken) < job.array_limit):
            seats.taken.add(job)
        elif ready:
            seats.wanted.add(job)
        if len(seats.taken) > job.array_limit:  # After a restart, one that runs may be added late.
            self.stirred |= dict.fromkeys(other for other in seats.taken if other.state is State.WAITING)
        elif seats.wanted and len(seats.taken) < job.array_limit:
            self.stirred[seats.wanted[0]] = None
        return ready and job in seats.taken

    def leave(self, job: Job) -> None:
        for other in self.awaited.pop(job, ()):
            self._dependents.get(other, {}).pop(job, None)

    def close(self, job: Job) -> list[Job]:
        """Returns the jobs that can never start now."""
        self.leave(job)
        settled = [job.id]
        if job.array is not None:
            self._members[job.array] -= 1
            if not self._members[job.array]:
                del self._members[job.array]
                self._seats.pop(job.array, None)
            if job.array not in self._members or job.state is not State.DONE:
                settled.append(job.array)
        dependents = [(name, other) for name in settled for other in self._dependents.pop(name, ())]
        if job.state is not State.DONE:
            return [other for _, other in dependents]
        for name, other in dependents:
            self.awaited[other].remove(name)
            if not self.awaited[other]:
                del self.awaited[other]
                self.stirred[other] = None
        return []
