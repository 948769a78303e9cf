import pytest

from tests.support.scheduler import ANY_TIER, Bench, tiers
from yourturn.core.policies import POLICIES
from yourturn.core.rules import Limits, UserRules
from yourturn.types.tickets import State


def limited(whose, **limit):
    if whose == "user":
        return {"users": {"u": UserRules(**limit)}}
    return {"users": dict.fromkeys("uv", UserRules(team="t")), "teams": {"t": Limits(**limit)}}


def retry_after(bench, ticket):
    return bench.scheduler.retry_after_s(bench.now, ticket)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("whose", ["user", "team"])
def test_max_running_holds_its_subject_and_nobody_else(policy, whose):
    bench = Bench(4, "mn", policy=policy, **limited(whose, max_running=2))
    *_, held = (bench.submit(model=model) for model in "mnmnm")
    assert (len(bench.running), bench.why(held)) == (2, "running_limit")
    assert (bench.submit("v").state is State.RUNNING) == (whose == "user")
    assert bench.submit("other").state is State.RUNNING
    while bench.scheduler.open:
        bench.finish()
        assert [ticket.user for ticket in bench.running].count("u") <= 2


def test_raising_max_running_takes_effect_at_once():
    bench = Bench(4, **limited("user", max_running=1))
    for _ in range(4):
        bench.submit()
    bench.configure(users={})
    assert len(bench.running) == 4


def test_a_teams_running_limit_is_shared_fairly():
    bench = Bench(4, **limited("team", max_running=1))
    for user in "uuuuuuvv":
        bench.submit(user)
    assert bench.run_out()[:4] == list("uvuv")


@pytest.mark.parametrize("whose", ["user", "team"])
def test_requests_a_minute(whose):
    bench = Bench(10, **limited(whose, requests_per_minute=2))
    bench.submit()
    bench.advance(20)
    bench.submit()
    refused = bench.submit()
    assert (bench.why(refused), retry_after(bench, refused)) == ("rate_limit", 40)
    assert bench.submit("v").ended == (whose == "team")
    bench.advance(40)
    assert [bench.submit().ended for _ in range(2)] == [False, True]


def test_tokens_a_minute_are_expected_on_arrival_and_corrected_at_the_end():
    bench = Bench(10, **limited("user", tokens_per_minute=500))
    assert [bench.submit(max_output=200).ended for _ in range(3)] == [False, False, True]
    bench.finish(tokens_out=5)
    assert not bench.submit(max_output=200).ended
    bench.finish(tokens_out=900)
    refused = bench.submit()
    assert (bench.why(refused), retry_after(bench, refused)) == ("rate_limit", 60)


def test_a_request_over_the_whole_token_limit_gets_a_minute_to_itself():
    bench = Bench(10, **limited("user", tokens_per_minute=100))
    assert [bench.submit(text_bytes=4000).ended for _ in range(2)] == [False, True]


def test_a_request_that_never_started_uses_up_no_rate():
    bench = Bench(**limited("user", requests_per_minute=2, tokens_per_minute=50, max_waiting=0))
    bench.submit()
    assert {bench.why(bench.submit()) for _ in range(5)} == {"user_limit"}


def backlog(**rules):
    """Twenty requests of a second each."""
    bench = Bench(**rules)
    bench.submit("flood")
    bench.finish()
    for _ in range(21):
        bench.submit("flood")
    return bench


def test_what_cannot_start_in_time_is_refused_at_once():
    bench = backlog()
    late = bench.submit("flood", max_wait_s=3)
    assert (late.state, bench.why(late), retry_after(bench, late)) == (State.FAILED, "deadline", 7)
    assert bench.submit("flood", max_wait_s=30).state is State.WAITING
    assert bench.submit("light", max_wait_s=3).state is State.WAITING


def test_a_ticket_that_promotion_will_save_is_not_refused():
    bench = backlog()
    saved, lost = (bench.submit("low", max_wait_s=4, tier="batch") for _ in range(2))
    assert bench.why(lost) == "deadline"
    for _ in range(3):
        bench.finish()
    assert saved.started_at is not None


def test_a_higher_tier_that_is_held_to_its_limit_causes_no_refusal():
    vip = UserRules(tier="interactive", max_tier="interactive", max_running=1)
    bench = Bench(2, users={"vip": vip}, tiers=tiers())
    bench.submit()
    bench.finish()
    for _ in range(100):
        bench.submit("vip")
    bench.submit()
    assert bench.submit(max_wait_s=3).state is State.WAITING


def fill(bench, *callers):
    bench.submit("running")
    return [bench.submit(user, end_user, tier=tier) for user, end_user, tier in callers]


def test_a_full_line_sheds_the_heaviest_users_newest_and_refuses_their_next():
    bench = Bench(max_waiting=4)
    tickets = fill(bench, *[(user, None, None) for user in ("flood", "flood", "flood", "a", "b")])
    assert [ticket.ended for ticket in tickets] == [False, False, True, False, False]
    assert (bench.why(tickets[2]), bench.why(bench.submit("flood"))) == ("shed", "line_full")


def test_the_lowest_tier_is_shed_first():
    bench = Bench(max_waiting=4)
    low, *others = fill(bench, ("a", None, "batch"), *[("flood", None, None)] * 4)
    assert (bench.why(low), any(ticket.ended for ticket in others)) == ("shed", False)


def test_a_light_newcomer_is_never_the_one_to_go():
    bench = Bench(max_waiting=3, defaults=ANY_TIER)
    *_, last, light = fill(bench, *[("flood", None, "interactive")] * 3, ("light", None, "batch"))
    assert (bench.why(last), light.state) == ("shed", State.WAITING)


def test_within_a_key_the_heaviest_end_user_is_shed():
    bench = Bench(max_waiting=3)
    tickets = fill(bench, *[("app", name, None) for name in ("flood", "flood", "a", "b")])
    assert [ticket.ended for ticket in tickets] == [False, True, False, False]


def test_among_equals_those_who_wait_keep_their_places():
    bench = Bench(max_waiting=2)
    assert [ticket.ended for ticket in fill(bench, *[(user, None, None) for user in "abc"])] == [
        False,
        False,
        True,
    ]


def test_bytes_are_shed_for_a_lighter_user_too():
    bench = Bench(max_waiting_bytes=1000)
    bench.submit("running")
    big, other = bench.submit("a", size_bytes=700), bench.submit("b", size_bytes=290)
    light = bench.submit("light", size_bytes=50)
    assert (bench.why(big), other.ended, light.ended) == ("shed", False, False)


def test_bytes_are_shed_from_the_lowest_tier():
    bench = Bench(max_waiting_bytes=1000, defaults=ANY_TIER)
    bench.submit("running")
    high, low = (
        bench.submit("a", size_bytes=700, tier="interactive"),
        bench.submit("b", size_bytes=290, tier="batch"),
    )
    bench.submit("light", size_bytes=50)
    assert (high.ended, bench.why(low)) == (False, "shed")


def test_a_heavy_weight_does_not_keep_a_newcomer_out():
    bench = Bench(max_waiting=3, users={"big": UserRules(weight=20)})
    *_, last, light = fill(bench, *[(user, None, None) for user in ("big", "big", "big", "light")])
    assert (bench.why(last), light.ended) == ("shed", False)


def test_a_promotion_that_cannot_help_does_not_put_off_the_refusal():
    bench = Bench(tiers=tiers(standard={"max_wait_s": 20}), defaults=ANY_TIER)
    bench.submit()
    bench.finish()
    for number in range(100):
        bench.submit(f"user-{number}", tier="interactive")
    assert bench.why(bench.submit("late")) == "deadline"


def test_a_flood_that_is_refused_moves_nobodys_forecast():
    bench = Bench(users={"vip": UserRules(tier="interactive", max_tier="interactive", max_waiting=0)})
    bench.submit()
    bench.finish()
    bench.submit()
    for _ in range(500):
        bench.submit("vip")
    assert bench.outlook(bench.submit("light"))[0].eta_s < 1.1
