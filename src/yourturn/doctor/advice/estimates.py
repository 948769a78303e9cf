"""The cost of sharing, in words that call it an estimate."""

import heapq
import math

from yourturn.doctor.advice.latency import worst_cost
from yourturn.doctor.advice.packing import Group

_MOST_GROUPS = 8
_LABEL = "An estimate, not a measurement"


def taking_turns(groups: list[Group]) -> str:
    crowded = heapq.nlargest(_MOST_GROUPS, groups, key=_crowding)
    cost = max(
        filter(None, (worst_cost([load.readings for load in group]) for group in crowded)), default=None
    )
    if cost is None:
        return "No estimate of the p95 and p99 cost: none of them was busy while it was watched."
    among = f" on the {_MOST_GROUPS} busiest cards" if len(groups) > _MOST_GROUPS else ""
    return (
        f"{_LABEL}: even on a card with time to spare, requests that coincide take turns. The workload that "
        f"suffers most{among} meets a busy neighbour in {cost.overlap:.0%} of its work, so its p95 latency "
        f"would be about {cost.p95:g}x, and its p99 {cost.p99:g}x, of that alone."
    )


def fixed_share(compute: float) -> str:
    return (
        f"{_LABEL}: neighbours add little to p95 or p99, but work that fills a whole card takes up to "
        f"{1 / compute:.2g}x as long, at every percentile."
    )


def _crowding(group: Group) -> float:
    """How often at least two would be busy at once, if each worked at random times."""
    parts = [min(load.mean or 0, 99) / 100 for load in group]
    return 1 - math.prod(1 - part for part in parts) * (1 + sum(part / (1 - part) for part in parts))
