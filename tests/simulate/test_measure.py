"""Statistics in bounded memory, against the exact ones."""

import math
import random

import pytest

from yourturn.simulate.call import Call
from yourturn.simulate.measure.census import Census
from yourturn.simulate.measure.histogram import Histogram
from yourturn.simulate.measure.tally import Tally
from yourturn.simulate.measure.timeline import Timeline
from yourturn.simulate.traces import Request
from yourturn.types.tickets import Forecast


def census_of(users, **kwargs):
    return Census((Request(float(i), user, 1, 1) for i, user in enumerate(users)), **kwargs)


@pytest.mark.parametrize("count", [1, 7, 5000])
def test_percentiles_are_within_one_percent(count):
    chance, histogram = random.Random(count), Histogram()
    waits = sorted(chance.lognormvariate(2, 3) for _ in range(count))
    for wait in waits:
        histogram.add(wait)
    for share in (0.5, 0.95):
        assert histogram.percentile(share) == pytest.approx(waits[math.ceil(share * count) - 1], rel=0.01)
    assert histogram.mean() == pytest.approx(sum(waits) / count)


def test_a_timeline_that_widens_keeps_every_amount_in_its_place():
    timeline = Timeline(1, expected_s=64)
    timeline.spread(0, 8, 40, 64)
    timeline.spread(0, 1000, 1000, 80)
    timeline.spread(0, 20, 48, 28)
    assert timeline.width_s == 8 and len(timeline.times()) == 126
    assert timeline.rates(0) == [0, 2, 2.5, 3, 3, 1, *[0] * 119, 10]


def test_light_users_are_at_or_below_the_mean():
    census = census_of("abbccc")
    assert census.light() == {"a", "b"} and census.busiest(2) == ["c", "b"] and census.one_in == 1


def test_very_many_users_are_sampled_and_the_busiest_still_found():
    users = [f"heavy-{i % 3}" if i % 10 == 0 else f"user-{i}" for i in range(30_000)]
    census = census_of(users, most_users=1000)
    assert census.users == pytest.approx(27_003, rel=0.1)
    assert set(census.busiest(3)) == {"heavy-0", "heavy-1", "heavy-2"}
    assert 400 < len(census.light()) <= 1000 and not any("heavy" in user for user in census.light())


def test_coverage_compares_the_dispatch_with_the_forecast():
    tally, promised = Tally(census_of("u"), 1), Forecast(1, 1.0, 2.0)
    served = {"first_token_at": 9.0, "ended_at": 10.0, "replica": 0}
    for fate in (
        {"forecast": promised, "dispatched_at": 2.0, **served},
        {"forecast": promised, "dispatched_at": 2.1, **served},
        {"forecast": promised, "refused_at": 5.0, "reason": "expired"},
        {"forecast": promised, "refused_at": 1.0, "reason": "expired"},
        {"forecast": Forecast(1, None, None), "dispatched_at": 2.0, **served},
    ):
        tally.add(Call(0.0, "u", 30, 70, **fate), "standard")
    result = tally.result("fair", ["standard"])
    assert (result.forecasts, result.eta_coverage) == (3, 0.3333)
    assert (result.completed, result.causes, result.tokens_per_s) == (3, {"expired": 2}, 30)
