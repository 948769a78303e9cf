"""The estimate of what sharing costs, against a simulated card that knows nothing of it."""

import math
import random
from collections import deque

import pytest

from yourturn.doctor.advice.latency import worst_cost

PHASE = 3000  # In requests' own lengths.


def latencies(arrivals):
    """Each workload serves its requests in order, and the card is split evenly between those with work."""
    coming = deque(sorted((at, who) for who, times in enumerate(arrivals) for at in times))
    queues, left, took = [deque() for _ in arrivals], [1.0] * len(arrivals), [[] for _ in arrivals]
    now = 0.0
    while (busy := [who for who, queue in enumerate(queues) if queue]) or coming:
        ends = min((now + left[who] * len(busy) for who in busy), default=math.inf)
        then = min(ends, coming[0][0] if coming else math.inf)
        for who in busy:
            left[who] -= (then - now) / len(busy)
            if left[who] < 1e-9:
                took[who].append(then - queues[who].popleft())
                left[who] = 1.0
        now = then
        if coming and coming[0][0] <= now:
            queues[coming.popleft()[1]].append(now)
    return [sorted(times) for times in took]


def simulated(group, share):
    chance = random.Random(1)
    arrivals = [
        [(i + chance.random()) * PHASE for i, use in enumerate(uses) for _ in range(use * PHASE // 100)]
        for uses in group
    ]
    return max(
        shared[int(share * len(shared))] / latencies([own])[0][int(share * len(shared))]
        for own, shared in zip(arrivals, latencies(arrivals), strict=True)
    )


GROUPS = {
    "by turns": [[60, 60, 0, 0], [0, 0, 60, 60]],
    "two light": [[10] * 4] * 2,
    "two steady": [[30] * 4] * 2,
    "two at the limit": [[40] * 4] * 2,
    "light beside heavy": [[10] * 4, [60] * 4],
    "the same peak": [[35, 5, 5, 5]] * 2,
    "peaks apart": [[35, 5, 5, 5], [5, 5, 35, 5]],
    "four light": [[15] * 4] * 4,
    "eight nearly idle": [[5] * 4] * 8,
}


@pytest.mark.parametrize("name", GROUPS)
def test_the_estimate_is_within_the_documented_factor_of_the_simulation(name):
    cost = worst_cost([bytes(uses) for uses in GROUPS[name]])
    for estimate, share in (cost.p95, 0.95), (cost.p99, 0.99):
        truth = simulated(GROUPS[name], share)
        print(f"{name}: p{share * 100:.0f} estimated {estimate}, simulated {truth:.2f}")
        assert truth / 1.7 <= estimate <= truth * 1.7


def test_work_by_turns_costs_nothing_and_work_at_once_costs_double():
    apart = worst_cost([bytes([100, 0]), bytes([0, 100])])
    assert (apart.p95, apart.p99, apart.overlap) == (1, 1, 0)
    together = worst_cost([bytes([100, 0]), bytes([100, 0])])
    assert (together.p95, together.p99, together.overlap) == (2, 2, 1)


def test_workloads_that_never_worked_have_no_estimate():
    assert worst_cost([bytes(4), bytes(4)]) is None
