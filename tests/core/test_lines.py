"""Bounds on a line, and which backend a ticket goes to."""

from dataclasses import replace

import pytest

from tests.support.scheduler import Bench
from yourturn.core.backend import Offer
from yourturn.core.rules import BackendRules, Limits, UserRules
from yourturn.types.errors import NotFound, Refused
from yourturn.types.status import BackendState
from yourturn.types.tickets import State


def codes(tickets):
    return [ticket.reason.code if ticket.ended else ticket.state for ticket in tickets]


def two_backends(first, second, **rules):
    bench = Bench(backends={"a": BackendRules(2), "b": BackendRules(4)}, **rules)
    bench.scheduler.backend_up("a", first, 0)
    bench.scheduler.backend_up("b", second, 0)
    return bench


@pytest.mark.parametrize(
    ("rules", "code"),
    [
        ({"max_waiting": 1}, "line_full"),
        ({"max_waiting_bytes": 79}, "line_full"),
        ({"defaults": UserRules(max_waiting=1)}, "user_limit"),
        ({"defaults": UserRules(team="t"), "teams": {"t": Limits(max_waiting=1)}}, "user_limit"),
    ],
)
def test_a_bound_refuses_only_what_would_wait_beyond_it(rules, code):
    bench = Bench(**rules)
    assert codes([bench.submit() for _ in range(3)]) == ["running", "waiting", code]


def test_uploads_in_progress_count_against_the_bytes():
    bench = Bench(max_waiting_bytes=100)
    bench.scheduler.hold_bytes("other", 70, bench.now)
    assert codes([bench.submit(), bench.submit()]) == ["running", "line_full"]
    with pytest.raises(Refused, match="max_waiting_bytes"):
        bench.scheduler.hold_bytes("third", 31, bench.now)


def test_a_caller_can_shorten_the_wait_and_not_lengthen_it():
    bench = Bench(max_wait_s=10)
    tickets = [bench.submit(max_wait_s=seconds) for seconds in (0, 0, 5, 100)]
    assert codes(tickets) == ["running", "expired", "waiting", "waiting"]
    bench.advance(5)
    assert codes(tickets)[2:] == ["expired", "waiting"]
    bench.advance(5)
    assert codes(tickets) == ["running", "expired", "expired", "expired"]


def test_a_requeued_ticket_keeps_its_place():
    bench = Bench()
    first, _ = bench.submit(), bench.submit()
    bench.scheduler.requeue(first, bench.now)
    bench.advance()
    assert (first.state, first.attempts) == (State.RUNNING, 2)


def test_replicas_fill_in_proportion_to_their_slots():
    bench = two_backends(Offer({"m": "m"}), Offer({"m": "m"}))
    assert sorted(bench.submit().backend for _ in range(3)) == ["a", "b", "b"]


def test_a_full_model_does_not_hold_up_another():
    bench = two_backends(Offer({"x": "x"}), Offer({"y": "y"}), aliases={"best": "y"})
    for _ in range(5):
        bench.submit(model="x")
    assert bench.submit(model="best").backend == "b"


def test_models_on_one_backend_take_turns():
    bench = Bench()
    bench.scheduler.backend_up("a", Offer({"x": "x", "y": "y"}), 0)
    for model in "xxxxyy":
        bench.submit(model, model=model)
    assert bench.run_out() == list("xxyxyx")


def test_a_route_goes_to_the_replica_that_speaks_it():
    bench = two_backends(Offer({"m": "m"}, frozenset({"openai", "ollama"})), Offer({"m": "m"}))
    assert [bench.submit(api="ollama").backend for _ in range(3)] == ["a", "a", None]


def test_an_engine_that_ignores_the_name_takes_any_only_while_there_is_no_choice():
    lax = Offer({"m": "m"}, ignores_name=True)
    assert two_backends(lax, lax).submit(model="gpt-4").model == "m"
    with pytest.raises(NotFound, match="Models: m, y"):
        two_backends(lax, Offer({"y": "y"})).submit(model="gpt-4")


def test_an_unknown_model_waits_while_a_backend_is_away():
    bench = Bench()
    bench.scheduler.backend_away("a", BackendState.LOADING, "")
    new, wrong = bench.submit(model="new"), bench.submit(model="wrong")
    assert bench.outlook(new)[1].code == "backend_loading"
    bench.scheduler.backend_up("a", Offer({"new": "new"}), 0)
    bench.advance()
    assert codes([new, wrong]) == ["running", "unknown_model"]


def test_new_rules_apply_to_those_who_wait():
    bench = Bench(policy="fifo")
    for user in "aaaab":
        bench.submit(user)
    bench.scheduler.configure(replace(bench.scheduler.rules, policy="fair"), bench.now)
    assert bench.run_out().index("b") <= 2


def test_one_user_cannot_take_all_the_bytes():
    bench = Bench(max_waiting_bytes=4000)
    assert codes([bench.submit("flood") for _ in range(100)]).count("waiting") == 75
    with pytest.raises(Refused, match="your share"):
        bench.scheduler.hold_bytes("flood", 1, bench.now)
    assert bench.submit("light", size_bytes=900).state is State.WAITING


def test_a_mistyped_model_does_not_wait_for_a_backend_that_never_had_it():
    bench = two_backends(Offer({"x": "x"}), Offer({"y": "y"}), aliases={"stale": "z"})
    bench.scheduler.backend_away("b", BackendState.DOWN, "")
    assert bench.submit(model="y").state is State.WAITING
    with pytest.raises(NotFound, match=r"Models: x, y\.$"):
        bench.submit(model="z")
