import math

import pytest

from tests.support.scheduler import ANY_TIER, Bench, tiers
from yourturn.core.policies import POLICIES
from yourturn.core.rules import LaneRules, Rules, ScoreRules
from yourturn.simulate.engine import PRESETS
from yourturn.simulate.replay import Call, Replay
from yourturn.types.tickets import State

LANES = {"small": LaneRules(1000, 1), "medium": LaneRules(8000, 1), "large": LaneRules(math.inf, 0.5)}
LARGE = {"text_bytes": 100_000}


def seconds_until_started(bench, ticket, rival):
    """While a rival, who always looks better, keeps two requests waiting."""
    rival(), rival()
    while ticket.state is State.WAITING:
        rival()
        bench.finish()
    assert ticket.state is State.RUNNING
    return bench.now


def test_shortest_goes_by_size():
    bench = Bench(policy="shortest")
    for user, limit in [("first", 10), ("long", 4000), ("short", 10), ("middling", 500)]:
        bench.submit(user, max_output=limit)
    assert bench.run_out() == ["first", "short", "middling", "long"]


def test_shortest_learns_each_users_lengths_even_for_tickets_that_already_wait():
    bench = Bench(policy="shortest")
    for _ in range(10):
        bench.submit("verbose", max_output=4096), bench.submit("terse", max_output=4096)
    while bench.scheduler.open:
        bench.finish(tokens_out=2000 if bench.running[0].user == "verbose" else 5)
    assert [ticket.user for ticket in bench.started[-7:]] == ["verbose"] * 7


def test_shortest_lets_the_long_one_start_in_the_end():
    bench = Bench(policy="shortest")
    bench.submit()
    long = bench.submit("long", text_bytes=4 * 1270)  # 64 times the others.
    assert 50 < seconds_until_started(bench, long, bench.submit) < 80


def test_deadline_goes_by_deadline():
    bench = Bench(policy="deadline")
    for user, wait in [("first", None), ("late", 500), ("none", None), ("soon", 20)]:
        bench.submit(user, max_wait_s=wait)
    assert bench.run_out() == ["first", "soon", "none", "late"]


def test_deadline_does_not_starve_those_without_one():
    bench = Bench(policy="deadline")
    bench.submit()
    assert seconds_until_started(bench, bench.submit("none"), lambda: bench.submit(max_wait_s=10)) <= 60


def test_a_score_is_the_sum_of_its_terms():
    bench = Bench(policy="score", score=ScoreRules(kinds={"stream": 7}), tiers=tiers(standard={"points": 40}))
    bench.submit()
    ticket = bench.submit(max_wait_s=180, text_bytes=4 * 3990, streams=True)
    bench.advance(30)
    terms = {"tier": 40, "kind": 7, "size": -10, "age": 3, "deadline": 5, "use": -100}
    assert bench.scheduler.score(ticket, bench.now) == terms


def test_the_highest_score_starts_whatever_its_tier():
    bench = Bench(policy="score", score=ScoreRules(tier=10, age=60), defaults=ANY_TIER)
    for i in range(30):
        bench.submit(
            "abc"[i % 3], tier=["batch", "standard", "interactive"][i % 7 % 3], text_bytes=40 << i % 5
        )
        bench.advance(1.5)
    while waiting := [ticket for ticket in bench.scheduler.open.values() if ticket.state is State.WAITING]:
        bench.scheduler.settle(bench.running[0], State.CANCELLED, bench.now)
        scores = {ticket: sum(bench.scheduler.score(ticket, bench.now).values()) for ticket in waiting}
        bench.advance(1)
        assert scores[bench.running[0]] >= max(scores.values()) - 1


def test_recent_use_puts_a_newcomer_before_a_flood():
    bench = Bench(policy="score")
    for _ in range(20):
        bench.submit("flood")
    bench.finish()
    bench.submit("light")
    assert bench.run_out().index("light") == 2


@pytest.mark.parametrize("policy", POLICIES)
def test_long_work_cannot_fill_every_slot_nor_hold_up_the_short_behind_it(policy):
    bench = Bench(4, policy=policy, lanes=LANES)
    *_, long = (bench.submit(**LARGE) for _ in range(10))
    assert (len(bench.running), long.lane, bench.why(long)) == (2, "large", "lane_full")
    short = [bench.submit() for _ in range(3)]
    assert [ticket.state for ticket in short] == [State.RUNNING, State.RUNNING, State.WAITING]
    assert [bench.outlook(ticket)[0].position for ticket in (short[-1], long)] == [1, 8]


def test_a_full_lane_is_shared_fairly_and_earns_no_monopoly():
    bench = Bench(2, lanes=LANES)
    for _ in range(30):
        bench.submit("long", **LARGE), bench.submit("short")
    for _ in range(20):
        bench.finish(tokens_out=100_000, ticket=next(t for t in bench.running if t.user == "short"))
    newcomer = bench.submit("newcomer", **LARGE)
    for _ in range(2):
        bench.finish(ticket=next(t for t in bench.running if t.lane == "large"))
    assert newcomer.started_at is not None


def test_a_generous_limit_is_large_only_until_the_user_is_known():
    bench = Bench(4, lanes=LANES)
    for _ in range(10):
        bench.submit(max_output=32_000)
    assert len(bench.running) == 2
    bench.finish()
    assert [ticket.lane for ticket in bench.running] == ["large", "small", "small", "small"]


def test_lanes_hold_on_a_learned_window():
    flood = [Call(0.0, "flood", 2000, 200 + 20 * i) for i in range(40)]
    short = [Call(40.0 + i, "light", 50, 10) for i in range(10)]
    lanes = LANES | {"medium": LaneRules(8000, 0.5)}
    replay = Replay(PRESETS["small-4"], Rules(lanes=lanes))
    replay.add(flood + short)
    replay.run(60)
    assert max(call.first_token_at - call.at for call in short) < 0.6
