"""Preemption gets its job started, and stops at a tier's reserve."""

from dataclasses import replace

import pytest

from tests.support.job_scheduler import HOUR, Lab
from tests.support.scheduler import tiers
from yourturn.core.jobs.job import Cause
from yourturn.core.policies import POLICIES
from yourturn.core.rules import LaneRules, Limits, UserRules
from yourturn.types.reasons import Code
from yourturn.types.tickets import State

ANYONE = UserRules(max_tier="interactive")


def obey(lab):
    for job in [job for job in lab.running if job.stop]:
        lab.end(job, Cause.STOPPED)


def preempted_after_two_days(policy="fair", **batch):
    lab = Lab(1, jobs={"policy": policy}, tiers=tiers(batch={"preemptible": True, **batch}))
    lab.scheduler.charge("bob", None, 1000 * HOUR, lab.now)
    victim = lab.submit("ann", tier="batch", max_wait_s=HOUR)
    lab.advance(48 * HOUR)
    return lab, victim, lab.submit("bob")


@pytest.mark.parametrize("policy", POLICIES)
def test_a_victim_that_sorts_first_does_not_take_its_cards_back(policy):
    lab, victim, heir = preempted_after_two_days(policy, promote_after_s=HOUR)
    obey(lab)
    assert (lab.running, victim.preemptions, heir.heir) == ([heir], 1, False)


def test_an_heir_goes_first_after_a_restart():
    _, victim, heir = preempted_after_two_days("score")
    lab = Lab(1, jobs={"policy": "score"})
    lab.now = heir.arrived_at
    lab.scheduler.restore([victim, heir], lab.now)
    lab.end(victim, Cause.STOPPED)
    assert lab.running == [heir]


def test_an_heir_that_is_held_is_one_no_longer():
    lab, victim, heir = preempted_after_two_days()
    lab.do("hold", heir)
    obey(lab)
    assert (lab.running, heir.heir) == ([victim], False)


def test_a_deadline_does_not_promote_a_job_that_has_run():
    lab, victim, _ = preempted_after_two_days()
    other = lab.submit("bob")
    obey(lab)
    lab.advance(HOUR)
    assert (victim.standing, lab.scheduler.front(2)) == ("batch", [other, victim])


def test_a_tier_is_not_preempted_below_its_reserve():
    lab = Lab(4, tiers=tiers(batch={"reserve": 0.25, "preemptible": True}))
    oldest, *_ = [lab.submit(tier="batch") for _ in range(4)]
    lab.advance(HOUR)
    whole = lab.submit("bob", 4)
    assert not any(job.stop for job in lab.running)
    assert "preempted" not in lab.why(whole).message
    lab.do("cancel", whole)
    most = lab.submit("bob", 3)
    obey(lab)
    assert lab.running == [oldest, most]


@pytest.mark.parametrize(
    "rules",
    [
        {"defaults": replace(ANYONE, max_milli_gpus=2000)},
        {"defaults": replace(ANYONE, max_running=2)},
        {"users": {"u": replace(ANYONE, team="t")}, "teams": {"t": Limits(max_milli_gpus=2000)}},
        {"jobs": {"lanes": {"all": LaneRules(float("inf"), 0.5)}}},
    ],
)
def test_jobs_that_fill_a_limit_are_preempted(rules):
    lab = Lab(4, **rules)
    sweep = [lab.submit(tier="batch", preemptible=True) for _ in range(3)]
    urgent = lab.submit(tier="interactive")
    lab.advance(lab.scheduler.rules.jobs.min_run_s)
    assert lab.why(urgent).code == Code.PREEMPTING
    obey(lab)
    assert (urgent.state, sum(job.preemptions for job in sweep)) == (State.RUNNING, 1)
