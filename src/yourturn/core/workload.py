"""All unfinished work, in the seconds that one backend would need for it. An autoscaler's signal.

A line's own backlog will not do for that. It is unknown while nothing runs, which is when a replica is most
needed; it shrinks as replicas are added; and it is 0 while they are all just full. This figure is requests
times seconds a request, over the slots of one backend (Little's law), so dividing it by a target gives a
number of replicas.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from statistics import fmean

from yourturn.core.backlog import Queue
from yourturn.core.line import Line
from yourturn.core.scheduler import Scheduler
from yourturn.core.ticket import Work
from yourturn.types.errors import NotFound

_FIRST_GUESS_S = 1.0
_SAMPLED = 200


def workload_s(scheduler: Scheduler, stored: Iterable[Queue]) -> dict[tuple[str | None, str], float]:
    """By model and tier. The model is None for work that no backend has claimed by name."""
    counts = _stored(scheduler, stored)
    lines: defaultdict[str | None, list[Line]] = defaultdict(list)
    for line in scheduler.lines.values():
        lines[line.route.model].append(line)
        counts.update((ticket.model, ticket.tier) for ticket in line.waiting)
    for backend in scheduler.backends.values():
        counts.update((ticket.model, ticket.tier) for ticket in backend.tickets)
    return {(model, tier): count * _each_s(lines[model]) for (model, tier), count in counts.items()}


def _stored(scheduler: Scheduler, queues: Iterable[Queue]) -> Counter[tuple[str | None, str]]:
    asked: Counter[tuple[str | None, str, str]] = Counter()
    for queue in queues:
        if queue.stored:
            key = queue.key
            asked[key.model, key.api, scheduler.rules.tier_for(key.user, key.asked_tier)] += queue.stored
    counts: Counter[tuple[str | None, str]] = Counter()
    for (model, api, tier), count in asked.items():
        with suppress(NotFound):  # Its model has gone, and more replicas would not bring it back.
            counts[scheduler.route(Work(model, api)).model, tier] += count
    return counts


def _each_s(lines: Sequence[Line]) -> float:
    """The time from one start to the next, on one full backend."""
    for line in sorted(lines, key=lambda line: -line.running):
        if (speed := line.costs.speed) and line.route.backends and (line.running or line.waiting):
            sample = map(line.costs.expected, islice(line.waiting, _SAMPLED))
            cost = line.mean_running_cost if line.running else fmean(sample)
            slots = max(backend.window.capacity or backend.window.size for backend in line.route.backends)
            return cost / speed / max(1, slots)
    return _FIRST_GUESS_S
