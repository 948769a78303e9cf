"""More models than cards."""

import itertools

import pytest

from tests.support.fleet import LOAD_S, SERVICE_S, STOP_S, Site, engine
from yourturn.core.jobs.job import Needs
from yourturn.types.tickets import State

TURN_S = 30 + SERVICE_S + STOP_S + LOAD_S + 3


@pytest.mark.parametrize("models", ["ab", "abc"])
def test_models_under_interleaved_traffic_take_turns_at_one_card(models):
    site = Site(1, *map(engine, models))
    asked = itertools.cycle([name for model in models for name in (model, *[None] * 3)])
    site.run(900, lambda: (model := next(asked)) and site.ask(model))
    site.run(300)
    assert {ticket.state for ticket in site.tickets} == {State.DONE}
    assert max(t.started_at - t.arrived_at for t in site.tickets) <= (len(models) - 1) * TURN_S + LOAD_S
    assert len(site.loads) <= 900 / (30 + LOAD_S) + len(models)
    assert site.loads[:12] == (site.loads[: len(models)] * 6)[:12]


def test_the_engine_that_has_been_idle_for_longest_goes_at_once():
    site = Site(2, *(engine(name, idle_after_s=600) for name in "abc"))
    for model in "ba":
        site.ask(model)
        site.run(30)
    ticket = site.ask("c")
    site.run(STOP_S + LOAD_S + 3)
    assert (ticket.has_run, [site.ready(name) for name in "abc"]) == (True, [1, 0, 1])


def test_a_caller_is_told_how_long_the_other_model_may_stay():
    site = Site(1, engine("a"), engine("b"))
    site.run(20, lambda: site.ask("a"))
    ticket = site.ask("b")
    site.run(5)
    reason = site.requests.outlook(ticket, site.now)[1]
    assert (reason.code, "swap_after" in reason.message) == ("model_swap", True)


@pytest.mark.parametrize(
    ("holder", "tier"),
    [(engine("a", min=1), None), (engine("a"), "batch")],
    ids=["replicas.min is never swapped out", "batch work does not displace a busy engine"],
)
def test_no_swap(holder, tier):
    site = Site(1, holder, engine("b"))
    site.run(20, busy := lambda: len(site.requests.open) < 3 and site.ask("a"))
    ticket = site.ask("b", asked_tier=tier)
    site.run(200, busy)
    assert (ticket.state, site.loads) == (State.WAITING, ["a"])


def test_engines_that_declare_their_memory_share_a_card_and_only_enough_of_them_give_way():
    sizes = {"a": 8000, "b": 8000, "c": 8000, "d": 15_000}
    site = Site(
        1, *(engine(n, idle_after_s=600) for n in sizes), needs={n: Needs(1, sizes[n]) for n in sizes}
    )
    for model in sizes:
        site.ask(model)
        site.run(30)
    assert [site.ready(name) for name in sizes] == [0, 0, 1, 1]
