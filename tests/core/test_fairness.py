"""Shares of service, measured in virtual time against a max-min allocation worked out separately."""

import pytest

from tests.support.scheduler import Bench
from yourturn.core.rules import Limits, Rules, UserRules
from yourturn.simulate.engine import PRESETS
from yourturn.simulate.replay import Call, Replay

SECONDS = 240


def max_min(capacity, demands, weights):
    """Water-filling: whoever wants less than their share gets it all, and the rest divide what is left."""
    given = {}
    while unmet := {user: weights.get(user, 1) for user in demands if user not in given}:
        level = (capacity - sum(given.values())) / sum(unmet.values())
        modest = {user: demands[user] for user, weight in unmet.items() if demands[user] <= level * weight}
        given |= modest or {user: level * weight for user, weight in unmet.items()}
    return given


def worst_error(calls, rules, weights=None):
    replay = Replay(PRESETS["a10g-7b"], rules)
    replay.add(calls)
    replay.run(SECONDS)
    served, demands = {}, {}
    for call in calls:
        demands[call.user] = demands.get(call.user, 0) + call.tokens_in + 2 * call.tokens_out
        served[call.user] = (
            served.get(call.user, 0) + bool(call.generated) * call.tokens_in + 2 * call.generated
        )
    fair = max_min(sum(served.values()), demands, weights or {})
    return max(abs(served[user] / fair[user] - 1) for user in fair)


def floods(streams=True, **lengths):
    return [Call(i / 1000, user, *pair, streams) for i in range(4500) for user, pair in lengths.items()]


def test_the_reference_allocates_by_max_min():
    assert max_min(10, {"a": 1, "b": 100, "c": 100}, {"c": 2}) == {"a": 1, "b": 3, "c": 6}


@pytest.mark.parametrize("streams", [True, False])
def test_ten_times_longer_requests_get_no_more_tokens(streams):
    assert worst_error(floods(streams, short=(30, 30), long=(300, 300)), Rules()) < 0.05


@pytest.mark.parametrize("streamer", ["short", "long"])
def test_streaming_or_not_gains_nothing(streamer):
    calls = floods(short=(30, 30), long=(300, 300))
    for call in calls:
        call.streams = call.user == streamer
    assert worst_error(calls, Rules()) < 0.05


@pytest.mark.parametrize("policy", ["fifo", "round-robin"])
def test_the_controls_fail_the_same_check(policy):
    assert worst_error(floods(short=(30, 30), long=(300, 300)), Rules(policy=policy)) > 0.5


def test_tiny_prompts_with_huge_outputs_get_no_more():
    assert worst_error(floods(reader=(500, 5), writer=(5, 500)), Rules()) < 0.05


@pytest.mark.parametrize("favoured", ["short", "long"])
def test_weights_of_two_to_one_give_two_to_one(favoured):
    rules = Rules(users={favoured: UserRules(weight=2)})
    assert worst_error(floods(short=(30, 30), long=(300, 300)), rules, {favoured: 2}) < 0.05


def test_a_modest_user_gets_all_they_ask_and_floods_divide_the_rest():
    modest = [Call(float(i), "modest", 40, 40) for i in range(SECONDS - 5)]
    assert worst_error(floods(short=(30, 30), long=(300, 300)) + modest, Rules()) < 0.05


def test_a_team_gets_its_weight_however_many_members_it_has():
    users = {name: UserRules(team="big") for name in "abc"}
    rules = Rules(users=users, teams={"big": Limits(weight=1.5)})
    calls = floods(a=(60, 60), b=(60, 60), c=(200, 200), alone=(60, 60))
    assert worst_error(calls, rules, dict.fromkeys("abc", 0.5)) < 0.05


def test_a_newcomer_goes_next():
    bench = Bench()
    for _ in range(20):
        bench.submit("flood")
    for _ in range(5):
        bench.finish()
    bench.submit("light")
    assert bench.run_out().index("light") == 6


def test_refunded_guesses_do_not_put_a_flood_back_in_front():
    bench = Bench(slots=20)
    for _ in range(100):
        bench.submit("flood", max_output=None)  # Guessed at 256 tokens each, and they take 1.
    bench.submit("light")
    bench.finish(tokens_out=1)
    assert bench.started[-1].user == "light"


def test_newcomers_are_served_in_order_of_arrival():
    bench = Bench()
    for user in ["flood"] * 5 + list("abcdef"):
        bench.submit(user)
    assert bench.run_out()[1:7] == list("abcdef")


def test_a_rest_earns_a_short_burst_and_no_monopoly():
    bench = Bench()
    for _ in range(500):
        bench.submit("steady")
    for _ in range(400):
        bench.finish()
    for _ in range(100):
        bench.submit("rested")
    burst = bench.run_out()[401:].index("steady")
    assert 1 <= burst <= 20  # 512 weighted tokens, at 30 a request.


def test_inventing_end_users_gains_a_key_nothing():
    bench = Bench()
    for number in range(50):
        bench.submit("inventor", end_user=f"name-{number}")
    for _ in range(50):
        bench.submit("honest")
    assert bench.run_out()[:40].count("honest") == 20


def test_end_users_take_turns_within_their_key():
    bench = Bench()
    for end_user in ["flood"] * 10 + ["light"]:
        bench.submit("app", end_user=end_user)
    bench.run_out()
    assert bench.started[1].end_user == "light"


def test_many_outputs_in_one_request_are_charged_at_dispatch():
    bench = Bench(slots=2)
    bench.submit("other"), bench.submit("other")
    for _ in range(5):
        bench.submit("bulk", outputs=50), bench.submit("single")
    bench.finish(), bench.finish(), bench.finish()
    assert [ticket.user for ticket in bench.started[2:]] == ["bulk", "single", "single"]


def test_a_stream_that_outruns_its_guess_is_charged_as_it_goes():
    bench = Bench(slots=3)
    endless = bench.submit("endless", streams=True)
    for user in ["other", "other", "endless", "other"]:
        bench.submit(user)
    bench.scheduler.progress(endless, 1000, bench.now)
    bench.started.remove(endless)
    bench.finish()
    assert bench.started[-1].user == "other"


def test_work_without_tokens_is_charged_by_its_time():
    bench = Bench()
    for _ in range(60):
        bench.submit("slow", text_bytes=0), bench.submit("quick", text_bytes=0)
    for _ in range(55):
        ticket = bench.started[-1]
        bench.now += 10 if ticket.user == "slow" else 1
        bench.scheduler.settle(ticket, ticket.state.DONE, bench.now)
        bench.advance()
    assert [ticket.user for ticket in bench.started].count("slow") in (5, 6)


def test_round_robin_takes_turns_by_weight():
    bench = Bench(policy="round-robin", users={"b": UserRules(weight=2)})
    for user in "a" * 20 + "b" * 20:
        bench.submit(user)
    assert bench.run_out()[:18].count("b") == 12


def test_idle_users_are_forgotten():
    bench = Bench()
    for number in range(50):
        bench.submit(f"user-{number}")
    bench.run_out()
    bench.advance(3601)
    (line,) = bench.scheduler.lines.values()
    assert not (
        bench.scheduler.ledger.users or line.policies["standard"]._root.children or line.costs._habits
    )
