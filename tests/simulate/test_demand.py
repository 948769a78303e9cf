"""How many replicas a load is given. Each runs 5 requests when it is full."""

import random

import pytest

from yourturn.core.fleet.demand import Demand, Reading
from yourturn.core.rules import EngineRules

RULES = EngineRules(models=("m",), min=1, max=20, spare=1)


def wanted(callers, capacity=5):
    """At each second, with every replica ready as soon as it is wanted."""
    demand, counts = Demand(), [1]
    demand.observe(Reading(True, 1, 6, 1, 0.0, 5), RULES, 60, 0)  # Full, with one more inside the engine.
    for now, count in enumerate(callers, 1):
        sent = min(count, 6 * counts[-1])
        demand.observe(Reading(True, counts[-1], sent, count - sent, 0.0, capacity), RULES, 60, now)
        counts.append(demand.wanted)
    return counts


@pytest.mark.parametrize("capacity", [5, 2, None])
def test_a_window_that_takes_itself_for_full_too_soon_adds_no_replicas(capacity):
    assert wanted([10] * 1800, capacity)[-1] == 4  # Two in use, one for chance, and the spare.


def test_chance_peaks_add_none():
    chance = random.Random(1)
    counts = [sum(chance.random() < 0.1 for _ in range(90)) for _ in range(240)]
    assert set(wanted(count for count in counts for _ in range(15))[900:]) == {4}


def test_a_real_jump_does_not_wait_for_the_load_to_settle():
    assert wanted([10] * 1800 + [40] * 60)[-1] >= 6  # Settling alone would give 5.
