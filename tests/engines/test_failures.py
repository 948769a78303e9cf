"""Engines that crash, hang or never start."""

import pytest

from tests.support.fleet import LOAD_S, Site, engine, rules_for
from yourturn.core.backend import Offer
from yourturn.core.ticket import Ticket, Work
from yourturn.types.tickets import State


def test_a_first_crash_keeps_the_card_and_later_ones_back_off():
    site = Site(1, engine(min=1))
    site.run(20)
    training = site.train(preemptible=False)
    site.crash(first := site.job_of())
    assert (first.state, first.attempts, training.state) == (State.RUNNING, 2, State.WAITING)
    site.jobs.cancel(training, site.now)
    pauses = []
    for _ in range(3):
        site.run(LOAD_S + 1)
        site.crash(site.job_of())
        crashed_at, ticket = site.now, site.ask()
        assert "has crashed" in site.requests.outlook(ticket, site.now)[1].message
        while not site.jobs.pool.running:
            site.run(0.5)
        pauses.append(site.now - crashed_at)
    site.run(20)
    assert (pauses, {ticket.state for ticket in site.tickets}) == ([4, 8, 16], {State.DONE})


def test_a_command_that_exits_fails_the_live_requests_with_the_cause_and_its_log():
    site = Site(1, engine())
    live, durable = site.ask(), site.ask(durable=True, deadline_at=1e6)
    site.run(1)
    site.crash(site.job_of(), 3)
    assert (live.state, live.reason.code, durable.state) == (State.FAILED, "cannot_start", State.WAITING)
    assert "exited with code 3" in live.reason.message and "yourturn logs 1" in live.reason.message
    site.run(20)
    assert durable.state is State.DONE


def test_one_that_never_answers_times_out_and_then_refuses_quickly_until_its_settings_change():
    site = Site(1, engine(min=1, load_timeout_s=20))
    site.never_ready.add("m")
    ticket = site.ask()
    site.run(22)
    assert "load_timeout" in ticket.reason.message
    while site.fleet.engines["m"].failures < 5:
        site.run(1)
    late = site.ask()
    site.run(3)
    assert (late.state, site.jobs.open) == (State.FAILED, {})
    site.requests.configure(rules_for(engine(min=1, revision="2")), site.now)
    site.run(1)
    assert site.jobs.pool.running


def test_an_admin_restarts_a_replica_by_cancelling_its_job():
    site = Site(1, engine(min=1))
    site.run(20)
    site.jobs.cancel(site.job_of(), site.now)
    site.run(20)
    assert (site.loads, site.fleet.engines["m"].failures) == (["m", "m"], 0)


def test_one_that_stays_stalled_is_replaced_by_one_with_a_clean_record():
    site = Site(1, engine(min=1, load_timeout_s=20))
    site.run(20)
    hung, backend = site.job_of(), site.fleet.engines["m"].slots[0]
    backend.health.eject(site.now)
    site.run(45)
    assert "it had stalled" in hung.reason.message
    assert (site.loads, site.ready(), backend.health.ejections) == (["m", "m"], 1, 0)


def test_a_crash_while_it_drains_is_no_failure_and_frees_the_card():
    site = Site(1, engine())
    site.ask()
    site.run(LOAD_S + 1)
    site.requests.backend_drained("engine:m#1", True)
    site.run(0.5)
    site.crash(site.job_of())
    assert (site.jobs.open, site.fleet.engines["m"].failures) == ({}, 0)


@pytest.mark.parametrize(("streams", "state"), [(True, State.CANCELLED), (False, State.RUNNING)])
def test_an_only_replica_that_hangs_is_stopped_but_a_long_reply_is_no_hang(monkeypatch, streams, state):
    monkeypatch.setattr("tests.support.fleet.SERVICE_S", 1000)
    site = Site(1, engine(min=1, load_timeout_s=20))
    site.run(20)
    job = site.job_of()
    site.requests.submit(Ticket("", "u", Work("m", text_bytes=40, streams=streams)), site.now)
    site.run(25)
    assert job.state is state


def test_a_crash_just_after_its_first_answer_is_a_crash_and_requests_wait():
    site = Site(1, engine())
    ticket = site.ask()
    site.run(1)
    site.requests.backend_up("engine:m#1", Offer(), site.now)
    site.crash(job := site.job_of())
    assert (ticket.state, job.attempts) == (State.WAITING, 2)
