"""Engines that crash, hang or never start."""

from tests.support.fleet import LOAD_S, Site, engine, rules_for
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
