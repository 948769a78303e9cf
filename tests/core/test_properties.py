"""Whatever happens, in whatever order: every ticket settles once, no slot leaks, no capacity idles."""

import math
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from yourturn.core.backend import Offer
from yourturn.core.policies import POLICIES
from yourturn.core.rules import TIERS, BackendRules, Boosts, LaneRules, Limits, Rules, TierRules, UserRules
from yourturn.core.scheduler import Scheduler
from yourturn.core.ticket import LIFECYCLE, Mark, Ticket, Work
from yourturn.core.window import Load
from yourturn.types.errors import NotFound, Refused
from yourturn.types.status import BackendState
from yourturn.types.tickets import State, Usage

BACKENDS = {"two": BackendRules(2), "one": BackendRules(1), "learned": BackendRules(None, 0.1, 0.8)}
SOFT_TIERS = {
    "interactive": TierRules(reserve=0.5, max_wait_s=5),
    "standard": TierRules(promote_after_s=3),
    "batch": TierRules(reserve=0.25, promote_after_s=1, spare=True),
}
LANES = {"small": LaneRules(280, 1), "large": LaneRules(math.inf, 0.5)}
urls = st.sampled_from(list(BACKENDS))
picks = st.integers(0, 1000)


class Traffic(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.now = 1.0
        self.scheduler = Scheduler(
            Rules(backends=BACKENDS, max_waiting=12, max_waiting_bytes=2000, max_wait_s=60)
        )
        self.scheduler.backend_up("two", Offer({"x": "x"}), self.now)
        self.scheduler.backend_up("learned", Offer({"y": "y"}), self.now)
        self.tickets, self.endings = [], Counter()

    def in_state(self, state):
        return [ticket for ticket in self.tickets if ticket.state is state]

    def pick(self, number):
        candidates = self.in_state(State.RUNNING) * 3 + self.tickets
        return candidates[number % len(candidates)]

    @rule(
        users=st.text("abc", min_size=1, max_size=8),
        end_user=st.sampled_from([None, "p", "q"]),
        work=st.builds(
            Work,
            model=st.sampled_from("xy"),
            size_bytes=st.integers(0, 300),
            text_bytes=st.integers(0, 300),
            streams=st.booleans(),
            prefix=st.sampled_from([(), (Mark(1, 3000),), (Mark(1, 3000), Mark(2, 6000))]),
        ),
        max_wait_s=st.sampled_from([None, None, 0, 2]),
        tier=st.sampled_from([None, *TIERS]),
    )
    def submit(self, users, end_user, work, max_wait_s, tier):
        for user in users:
            ticket = Ticket("", user, work, end_user, max_wait_s, asked_tier=tier)
            try:
                self.scheduler.submit(ticket, self.now)
            except NotFound:
                continue
            self.tickets.append(ticket)

    @precondition(lambda self: self.tickets)
    @rule(
        number=picks,
        usage=st.sampled_from([None, Usage(5, 50), Usage(0, 0)]),
        state=st.sampled_from([State.DONE, State.FAILED]),
    )
    def end(self, number, usage, state):
        ticket = self.pick(number)
        self.scheduler.settle(
            ticket, state if ticket.state is State.RUNNING else State.CANCELLED, self.now, usage=usage
        )

    @precondition(lambda self: self.tickets)
    @rule(number=picks, tokens=st.integers(1, 500), lags=st.booleans())
    def stream(self, number, tokens, lags):
        self.scheduler.progress(self.pick(number), tokens, self.now)
        if lags:
            self.scheduler.reader_lags(self.pick(number))

    @precondition(lambda self: self.tickets)
    @rule(number=picks, overloaded=st.booleans())
    def requeue(self, number, overloaded):
        if not self.pick(number).tokens_out:
            self.scheduler.requeue(self.pick(number), self.now, overloaded=overloaded)

    @precondition(lambda self: self.tickets)
    @rule(number=picks)
    def boost(self, number):
        with suppress(Refused):
            self.scheduler.boost(self.tickets[number % len(self.tickets)], self.now)

    @rule(url=urls, drained=st.booleans())
    def drain(self, url, drained):
        if url in self.scheduler.backends:
            self.scheduler.backend_drained(url, drained)

    @rule(seconds=st.sampled_from([0.01, 1, 5, 700]))
    def wait(self, seconds):
        self.now += seconds

    @rule(
        url=urls,
        models=st.sampled_from(["x", "y", "xy", "", None]),
        load=st.builds(Load, picks, st.none() | picks, st.floats(0, 1)),
    )
    def backend_changes(self, url, models, load):
        if url not in self.scheduler.backends:
            return
        if models is None:
            self.scheduler.backend_away(url, BackendState.DOWN, "gone")
        else:
            self.scheduler.backend_up(url, Offer({model: model for model in models}), self.now)
            self.scheduler.backend_load(url, load, self.now)

    @rule(
        policy=st.sampled_from(list(POLICIES)),
        team=st.sampled_from([None, "t"]),
        without=st.none() | urls,
        extras=st.sets(st.sampled_from(["tiers", "lanes", "limits", "swaps"])),
    )
    def reload(self, policy, team, without, extras):
        swap_after_s = 3 if "swaps" in extras else None
        backends = {
            url: replace(rules, swap_after_s=swap_after_s)
            for url, rules in BACKENDS.items()
            if url != without
        }
        limits = {"max_running": 1, "tokens_per_minute": 2000} if "limits" in extras else {}
        users = {
            "a": UserRules(team=team, weight=2, max_tier="interactive"),
            "b": UserRules(team=team, boosts=Boosts(2, 100), **limits),
        }
        rules = replace(
            self.scheduler.rules,
            policy=policy,
            users=users,
            teams={"t": Limits(max_running=2, requests_per_minute=20)} if limits else {},
            backends=backends,
            tiers=SOFT_TIERS if "tiers" in extras else TIERS,
            lanes=LANES if "lanes" in extras else {},
        )
        self.scheduler.configure(rules, self.now)

    @invariant()
    def holds(self):
        scheduler = self.scheduler
        while changed := scheduler.advance(self.now):
            self.endings.update(ticket for ticket in changed if ticket.ended)
            for ticket in changed:
                if ticket.recalled:
                    scheduler.give_up(ticket, self.now)
        assert self.endings == Counter(ticket for ticket in self.tickets if ticket.ended)

        waiting, running = self.in_state(State.WAITING), self.in_state(State.RUNNING)
        assert (scheduler.ledger.waiting, scheduler.ledger.running) == (len(waiting), len(running))
        assert scheduler.ledger.held_bytes == sum(ticket.work.size_bytes for ticket in waiting)
        for backend in scheduler.backends.values():
            assert backend.window.in_flight == list(scheduler._backend_of.values()).count(backend)
            assert backend.window.in_flight <= (backend.window.fixed or len(running))
            assert backend.window.size >= 1

        for ticket in waiting:
            assert ticket.deadline_at > self.now
            assert 1 <= scheduler.outlook(ticket, self.now)[0].position <= len(waiting)
            for backend in scheduler.route(ticket.work).backends:
                idle = backend.window.in_flight < (backend.window.fixed or 1)
                assert not (idle and self.eligible(ticket, backend)), "capacity idles"
        promoted = Counter(ticket.user for ticket in waiting + running if ticket.promoted_to)
        assert max(promoted.values(), default=0) <= 1

    def eligible(self, ticket, backend):
        rules = self.scheduler.rules
        return (
            backend.takes_work(self.now)
            and not (backend.window.rules.swap_after_s and backend.tickets)
            and not (ticket.moved and backend.health.ejections)
            and not backend.partition.bars(ticket.group, rules)
            and not (ticket.spare and backend.window.spare.holds(self.now))
            and not self.scheduler.ledger.at_running_limit(ticket, rules)
        )

    def teardown(self):
        for ticket in self.tickets:
            self.scheduler.settle(ticket, State.CANCELLED, self.now)
        self.holds()
        assert not self.scheduler.open
        assert not any(line.waiting or line.running for line in self.scheduler.lines.values())


TestTraffic = Traffic.TestCase
TestTraffic.settings = settings(max_examples=150, stateful_step_count=50)


def test_every_state_is_in_the_lifecycle_and_an_ended_ticket_cannot_move():
    assert set(LIFECYCLE) == set(State)
    ticket = Ticket("", "u", Work(), state=State.DONE)
    with pytest.raises(RuntimeError):
        ticket.move_to(State.RUNNING)
