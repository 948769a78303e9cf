"""Who is merged with whom, and when."""

import math
import random
from collections import Counter

import pytest

from tests.support.scheduler import ANY_TIER, Bench, tiers
from yourturn.core.merge.faults import Fault
from yourturn.core.rules import BackendRules, MergeRules, UserRules
from yourturn.core.ticket import Ticket, Work
from yourturn.types.tickets import State, Usage

DELAY = 0.25


class Merging(Bench):
    def __init__(self, slots=1, size=4, **rules):
        super().__init__(backends={"a": BackendRules(slots, merge=MergeRules(size, DELAY))}, **rules)
        self.backend = self.scheduler.backends["a"]

    def embed(self, user="u", key="k", **more):
        return self.submit(user, outputs=0, merge_key=key, **more)

    def store(self, user="night"):
        work = Work("m", text_bytes=40, outputs=0, merge_key="k")
        ticket = Ticket("", user, work, asked_tier="batch", durable=True, deadline_at=1e6)
        self.scheduler.submit(ticket, self.now)
        self.advance()
        return ticket

    @property
    def requests(self):
        """As the engine sees them."""
        found = {}
        for ticket in self.backend.tickets:
            found.setdefault(ticket.bundle or ticket, []).append(ticket)
        return list(found.values())

    def answer(self, members, bad=()):
        if members[0].bundle and any(ticket in bad for ticket in members):
            self.scheduler.split(members[0].bundle, Fault.REFUSED, self.now)
        else:
            for ticket in members:
                state, usage = (State.FAILED, None) if ticket in bad else (State.DONE, Usage(10, 0))
                self.scheduler.settle(ticket, state, self.now, usage=usage)
        self.advance()

    def drain(self, bad=()):
        sizes = []
        while self.scheduler.open:
            self.advance(DELAY)
            sizes.append(len(self.requests[0]))
            self.answer(self.requests[0], bad)
        return sizes


def test_a_group_is_held_until_its_oldest_has_waited_max_delay():
    bench = Merging()
    first = bench.embed()
    bench.advance(DELAY / 2)
    second = bench.embed("v")
    assert (bench.requests, bench.scheduler.wake_at) == ([], DELAY)
    assert (bench.why(second), bench.outlook(second)[0].eta_s) == ("merging", DELAY / 2)
    bench.advance(DELAY / 2)
    assert (bench.requests, bench.backend.window.in_flight) == ([[first, second]], 1)
    assert bench.scheduler.wake_at == math.inf


def test_a_full_group_goes_at_once_and_counts_items():
    bench = Merging(2)
    tickets = [bench.embed(items=3), bench.embed(key="other"), bench.embed()]
    assert bench.requests == [[tickets[0], tickets[2]]]


def test_other_work_passes_a_held_group_but_does_not_take_its_last_place():
    bench = Merging(2)
    held, chat = bench.embed(), bench.submit()
    assert bench.requests == [[chat]]
    bench.submit()
    assert bench.requests == [[chat], [held]]


@pytest.mark.parametrize(("rules", "asks"), [({"max_waiting": 0}, {}), ({}, {"max_wait_s": 0})])
def test_nobody_is_refused_for_being_held(rules, asks):
    assert Merging(**rules).embed(**asks).state is State.RUNNING


def test_a_backlog_is_merged_in_fair_order():
    bench = Merging()
    bench.submit("chat")
    for user in "f" * 20 + "ab":
        bench.embed(user)
    bench.finish()
    assert sorted(ticket.user for ticket in bench.running) == list("abff")
    assert bench.drain() == [4, 4, 4, 4, 4, 2]


def test_tiers_are_not_mixed_and_max_running_counts_members():
    bench = Merging(defaults=ANY_TIER, users={"few": UserRules(max_running=2)})
    bench.submit("chat")
    for _ in range(3):
        bench.embed("low", tier="batch"), bench.embed("few")
    bench.embed("high", tier="interactive")
    bench.finish()
    assert bench.drain() == [1, 2, 1, 3]


def test_a_bad_input_is_found_and_its_sender_is_kept_apart_for_a_minute():
    bench = Merging(size=8)
    tickets = [bench.embed(user) for user in "abcdefgh"]
    assert sorted(bench.drain(bad=[tickets[2]])) == [1, 1, 2, 2, 4, 4, 8]
    assert [ticket.user for ticket in tickets if ticket.state is not State.DONE] == ["c"]
    assert {ticket.cost for ticket in tickets if ticket.state is State.DONE} == {10}
    for sizes in ([2, 2], [4]):
        for user in "cacb":
            bench.embed(user)
        assert bench.drain() == sizes
        bench.advance(61)


def test_an_engine_s_own_limit_on_size_is_learned():
    bench = Merging(size=8)
    for _ in range(16):
        bench.embed()
    bench.scheduler.split(bench.running[0].bundle, Fault.REFUSED, bench.now)
    assert bench.drain() == [4, 4, 4, 4]


def test_a_bundle_is_aborted_whole_and_once_for_a_whole_pool():
    bench = Merging(2)
    stored = [bench.store() for _ in range(8)]
    live = [bench.embed(user) for user in "ab"]
    assert not any(ticket.recalled for ticket in stored)
    bench.advance(DELAY)
    assert [ticket.recalled for ticket in stored] == [False] * 4 + [True] * 4
    for ticket in stored[4:]:
        bench.scheduler.give_up(ticket, bench.now)
        bench.advance()
    assert bench.requests == [stored[:4], live]


def test_tensors_share_the_charge_for_their_time():
    bench = Merging()
    one, three = bench.embed("a", text_bytes=0), bench.embed("b", text_bytes=0, items=3)
    bench.now += 2
    for ticket in (one, three):
        bench.scheduler.settle(ticket, State.DONE, bench.now)
    assert (one.cost, three.cost) == pytest.approx((50, 150))


@pytest.mark.parametrize("seed", range(20))
def test_whatever_happens_limits_hold_and_only_bad_inputs_fail(seed):
    chance = random.Random(seed)
    slots, reserve = chance.choice([1, 3, None]), chance.choice([0, 0.3])
    bench = Merging(slots, 6, users={"a": UserRules(max_running=3)}, tiers=tiers(batch={"reserve": reserve}))
    scheduler, tickets, bad, left = bench.scheduler, [], set(), set()
    for _ in range(250):
        move, user = chance.random(), chance.choice("abcd")
        if move < 0.45:
            tickets.append(
                bench.embed(user, chance.choice(["k", "k", "j", None]), items=chance.randint(1, 3))
            )
            bad.update(tickets[-1:] * (chance.random() < 0.1))
        elif move < 0.6:
            tickets.append(bench.store(user))
        elif move < 0.65 and scheduler.open:
            left.add(ticket := chance.choice(list(scheduler.open.values())))
            scheduler.settle(ticket, State.CANCELLED, bench.now)
        elif move < 0.7 and bench.requests:
            scheduler.requeue(chance.choice(chance.choice(bench.requests)), bench.now)
        elif bench.requests:
            bench.answer(chance.choice(bench.requests), bad)
        for ticket in [ticket for ticket in bench.backend.tickets if ticket.recalled]:
            scheduler.give_up(ticket, bench.now)
        bench.advance(chance.random() * DELAY / 4)

        assert len(bench.requests) == bench.backend.window.in_flight <= (slots or math.inf)
        assert Counter(ticket.user for ticket in bench.backend.tickets)["a"] <= 3
        for members in bench.requests:
            assert len({(ticket.work.merge_key, ticket.tier) for ticket in members}) == 1
            assert sum(ticket.work.items for ticket in members) <= 6
            assert len(members) == 1 or members[0].work.merge_key
        if not bench.requests:
            assert all(t.durable or bench.now - t.arrived_at < DELAY for t in scheduler.open.values())
    bench.drain(bad)
    assert {ticket for ticket in tickets if ticket.state is not State.DONE} == bad | left
    assert (bench.backend.window.in_flight, bench.backend.abortable) == (0, {})


def test_a_bundle_leaves_a_stalled_replica_and_runs_together_on_another():
    rules = BackendRules(1, stall_timeout_s=5, merge=MergeRules(3, DELAY))
    bench = Bench(backends={"a": rules, "b": rules})
    tickets = [bench.submit(user, outputs=0, merge_key="k") for user in "uvw"]
    stalled = bench.scheduler.backends[tickets[0].backend]
    bench.advance(6)
    for ticket in tickets:
        assert ticket.recalled
        bench.scheduler.give_up(ticket, bench.now)
    bench.advance()
    assert list(tickets[0].bundle.members) == tickets and tickets[0].backend != stalled.url
    assert stalled.window.in_flight == 0


@pytest.mark.parametrize("fault", [Fault.UNSPLITTABLE, Fault.REFUSED])
@pytest.mark.parametrize("spoiler", ["a", "e", "z"])
def test_an_input_that_works_only_alone_does_not_end_merging_for_the_rest(fault, spoiler):
    bench = Merging(size=8)
    bad = bench.embed(spoiler)
    for user in "bcdfghi":
        bench.embed(user)
    while bench.scheduler.open:
        bench.advance(DELAY)
        if bad in (members := bench.requests[0]) and bad.bundle:
            bench.scheduler.split(bad.bundle, fault, bench.now)
        else:
            bench.answer(members)
    for user in [spoiler, *"pqrs", spoiler, *"tuvw"]:
        bench.embed(user)
    assert sorted(bench.drain()) == [1, 1, 8]


def test_a_model_whose_replies_never_split_is_soon_sent_no_batches():
    bench = Merging(size=8)
    for users, wasted in (("aaabbcde", True), ("stuvwxyz", False)):
        before = bench.backend.sizes.splits
        for user in users:
            bench.embed(user)
        while bench.scheduler.open:
            bench.advance(DELAY)
            if bundle := bench.requests[0][0].bundle:
                bench.scheduler.split(bundle, Fault.UNSPLITTABLE, bench.now)
            else:
                bench.answer(bench.requests[0])
        assert (bench.backend.sizes.splits > before) == wasted
