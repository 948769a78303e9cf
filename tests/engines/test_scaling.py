"""Replicas come with demand and go with it, and training has the cards in between."""

import random

import pytest

from tests.support.fleet import LOAD_S, SERVICE_S, STOP_S, Site, engine, rules_for
from yourturn.core.fleet.bills import Bills
from yourturn.server.engines.views import starving
from yourturn.types.tickets import State


def arrivals(site, per_s, seed=1, **fields):
    chance = random.Random(seed)
    return lambda: [site.ask(**fields) for _ in range(10) if chance.random() < per_s / 20]


def test_a_request_preempts_training_which_resumes_once_the_engine_has_idled():
    site = Site(1, engine())
    training = site.train()
    site.run(5)
    ticket = site.ask()
    site.run(1)
    assert (training.state, training.reason.message.endswith("the engine for m.")) == (State.STOPPING, True)
    site.run(STOP_S + LOAD_S + SERVICE_S + 55)
    assert (ticket.state, training.state) == (State.DONE, State.WAITING)
    reason = site.jobs.outlook(training, site.now)[1]
    assert (reason.code, "Inference holds 1 GPU (m)" in reason.message) == ("inference", True)
    site.run(10)
    assert (training.state, site.fleet.engines["m"].replicas) == (State.RUNNING, [])


def test_a_caller_is_told_of_the_load_and_its_learned_time():
    site = Site(1, engine())
    first = site.ask()
    site.run(1)
    forecast, reason = site.requests.outlook(first, site.now)
    assert (forecast.eta_s, reason.code, "first load" in reason.message) == (None, "backend_loading", True)
    site.run(100)
    second = site.ask()
    site.run(4)
    forecast, reason = site.requests.outlook(second, told_at := site.now)
    assert "is loading" in reason.message and "about 10 s" in reason.message
    site.run(20)
    assert forecast.eta_s == pytest.approx(second.started_at - told_at, abs=1)


def test_free_cards_are_taken_before_any_job_is_preempted():
    site = Site(3, engine(most=3, min=1))
    training = site.train()
    site.run(20)
    site.run(300, lambda: site.now % 2.5 >= 1 and site.ask())
    assert (site.ready(), training.preemptions) == (2, 0)
    site.run(100, arrivals(site, 2.8))
    assert (site.ready(), training.preemptions) == (3, 1)


@pytest.mark.parametrize(("burst", "loads"), [(8, 1), (100, 4)])
def test_a_replica_is_added_only_if_it_would_be_ready_before_the_backlog_clears(burst, loads):
    site = Site(4, engine(most=4, min=1))
    site.run(20)
    for _ in range(burst):
        site.ask()
    site.run(200)
    assert (len(site.loads), site.ready()) == (loads, 1)


def test_batch_work_starts_one_replica_and_adds_none():
    site = Site(4, engine(most=4))
    site.run(200, arrivals(site, 3, asked_tier="batch"))
    assert site.loads == ["m"]


@pytest.mark.parametrize(("per_s", "spare"), [(0.9, 0), (2.5, 0), (1.5, 1)])
def test_steady_demand_does_not_flap(per_s, spare):
    site = Site(8, engine(most=6, min=1, spare=spare, idle_after_s=300))
    site.run(600, each := arrivals(site, per_s))
    before = len(site.loads)
    site.run(1800, each)
    assert len(site.loads) - before <= 2
    assert per_s + spare <= site.ready() <= per_s + spare + 2


def test_min_and_spare_are_kept_with_no_demand_and_no_time_limit():
    site = Site(4, engine(most=4, min=1, spare=2), max_time_s=30)
    site.run(200)
    assert (site.ready(), len(site.loads), site.job_of().time_limit_s) == (2, 2, None)


def test_a_lower_max_drains_a_replica_before_it_stops():
    site = Site(2, engine(most=2, min=2))
    site.run(20)
    tickets = [site.ask() for _ in range(4)]
    site.requests.configure(rules_for(engine()), site.now)
    site.run(1)
    assert [job.stop for job in site.jobs.pool.running] == [None, None]
    site.run(10)
    assert ({ticket.state for ticket in tickets}, len(site.jobs.pool.running)) == ({State.DONE}, 1)


def test_new_settings_replace_replicas_one_at_a_time():
    site = Site(2, engine(most=2, min=2))
    site.run(20)
    site.requests.configure(rules_for(engine(most=2, min=2, revision="2")), site.now)
    counts = []
    site.run(60, lambda: counts.append(site.ready()))
    assert (min(counts), [job.engine.revision for job in site.jobs.pool.running]) == (1, ["2", "2"])


def test_an_engine_that_is_removed_stops():
    site = Site(1, engine(min=1))
    site.run(20)
    site.requests.configure(rules_for(), site.now)
    site.run(5)
    assert not site.jobs.open


def test_an_operator_is_warned_when_training_starves():
    site = Site(1, engine(min=1))
    site.run(1)
    site.train()
    site.run(1)
    assert not starving(site.fleet, site.jobs, site.now)
    assert "inference holds" in starving(site.fleet, site.jobs, site.now + 3600)[0]


def test_requests_divide_the_cards_time_and_count_against_their_users_jobs():
    site = Site(1, engine(min=1))
    site.run(20)
    shared = [site.ask(user="a"), site.ask(user="b")]
    alone = [site.ask(user="a") for _ in range(21)][-1]
    site.run(60)
    assert [ticket.gpu_s for ticket in (*shared, alone)] == [SERVICE_S / 2, SERVICE_S / 2, SERVICE_S]
    bills = Bills(site.jobs)
    for ticket in site.tickets:
        bills.add(ticket, site.now)
    heavy, light = site.train(user="a"), site.train(user="b")
    site.run(1)
    assert site.jobs.front(2) == [light, heavy]


def test_a_lower_max_keeps_the_replica_that_requests_can_still_reach():
    site = Site(3, engine(most=3, min=3))
    site.run(20)
    site.requests.configure(rules_for(engine(min=1)), site.now)
    site.run(1)
    ticket = site.ask()
    site.run(5)
    assert (ticket.state, len(site.jobs.open)) == (State.DONE, 1)


def test_a_full_line_of_jobs_does_not_keep_an_engine_out():
    site = Site(1, engine(), max_waiting=1)
    site.train()
    site.run(1)
    site.train()
    ticket = site.ask()
    site.run(20)
    assert ticket.state is State.DONE
