"""The room that brief requests get in a learned window, against a simulated engine."""

from dataclasses import replace

import pytest

from benchmarks.scenarios import FAST, UNBOUNDED, live_gauge
from tests.support.scheduler import Bench
from yourturn.core.rules import TierRules
from yourturn.core.window import Load
from yourturn.simulate.engine import EngineSpec
from yourturn.simulate.replay import BACKEND, Call, Replay
from yourturn.simulate.traces.trace import BLOCK_TOKENS

SLOTS = 16
QUICK = EngineSpec(0.002, 0, 0, 8192, SLOTS, 10**6)


class Capped(Call):
    """Its caller has set `max_tokens`."""

    def new_ticket(self, ticket_id):
        ticket = super().new_ticket(ticket_id)
        ticket.work = replace(ticket.work, max_output=self.tokens_out)
        return ticket


def briefs(count, **more):
    return [Capped(0, "flood", 40, 4, streams=False, **more) for _ in range(count)]


def play(calls, seconds, rules=UNBOUNDED, gauge=None, spec=QUICK):
    replay = Replay(spec, rules, gauge=gauge)
    replay.add(calls)
    replay.run(seconds)
    return replay, replay.scheduler.backends[BACKEND]


@pytest.mark.parametrize("gauge", [live_gauge, None, lambda *_: Load(0, 0)], ids=["gauge", "opaque", "blind"])
def test_they_fill_an_engine_at_once_and_a_newcomer_still_waits_little(gauge):
    light = [Call(i / 4, f"light-{i}", 40, 4, streams=False) for i in range(1, 8)]
    calls, direct = briefs(5000), briefs(1500, direct=True)
    play(calls + light, 3, gauge=gauge)
    play(direct, 3)
    assert calls[1499].ended_at < 1.1 * direct[-1].ended_at
    assert max(call.ended_at - call.at for call in light) < 0.25  # 0.2 s, and its own run.


@pytest.mark.parametrize("at", [0.1, 3600], ids=["meanwhile", "later"])
@pytest.mark.parametrize(
    ("kind", "tokens_in", "tokens_out"),
    [(Capped, 40, 2000), (Call, 40, 2000), (Capped, 8000, 4)],
    ids=["a high limit", "no limit", "a long prompt"],
)
def test_requests_that_may_be_long_cannot_use_it(kind, tokens_in, tokens_out, at):
    longs = [kind(at, "other", tokens_in, tokens_out, streams=False) for _ in range(300)]
    replay, backend = play(briefs(120) + longs, at - 0.001, spec=replace(QUICK, per_prompt_token_s=2e-5))
    assert backend.window.size > 2 * SLOTS
    replay.run(at + 0.25)
    assert 0 < sum(ticket.user == "other" for ticket in backend.tickets) <= SLOTS


@pytest.mark.parametrize("at", [1, 3600], ids=["meanwhile", "later"])
def test_long_prompts_that_were_brief_only_while_cached_do_not_fill_the_engines_queue(at):
    def document(when, number):
        blocks = tuple(range(16 * number, 16 * number + 16))
        return Capped(when, "flood", 16 * BLOCK_TOKENS + 10, 1, streams=False, blocks=blocks)

    cached = [document(0, 0), *(document(1, 0) for _ in range(300))]
    light = Call(at + 10, "light", 50, 20)
    play([*cached, *(document(at, n) for n in range(1, 400)), light], at + 100, spec=FAST)
    assert light.first_token_at - light.at < 10  # Each takes 0.3 s, and the flood two minutes.


def test_it_lapses_in_a_pause():
    later = [Capped(60, "flood", 40, 4, streams=False) for _ in range(300)]
    replay, backend = play(briefs(150) + later, 59)
    assert backend.window.size > 2 * SLOTS
    replay.run(60)
    assert 0 < len(backend.tickets) <= SLOTS


def test_it_no_longer_counts_in_the_windows_size_once_only_streams_come():
    streams = [Call(60 + i / 10, "u", 40, 4) for i in range(10)]
    assert play(briefs(150) + streams, 62)[1].window.size < SLOTS


def test_its_bound_is_on_the_sum_of_the_prompts():
    bench = Bench(slots=None)

    def submit(count, size):
        return [bench.submit(size_bytes=size, text_bytes=size) for _ in range(count)]

    submit(1, 32 << 10), submit(300, 100)
    while bench.running:
        bench.finish(after_s=0.0001)
    for count, size in ((4, 32 << 10), (4, 16 << 10), (8, 8 << 10), (16, 4 << 10)):
        submit(count, size)
    assert sum(ticket.work.text_bytes for ticket in bench.running) == 128 << 10


def test_it_stays_near_what_is_used_where_bytes_bound_it():
    calls = [Capped(0, "flood", 2000, 1, streams=False) for _ in range(3000)]
    backend = play(calls, 0.5)[1]
    assert 0 < len(backend.tickets) <= backend.window.size <= 2 * SLOTS + 2


def test_it_does_not_grow_unused():
    trickle = [Capped(i / 100, "u", 40, 4, streams=False) for i in range(300)]
    assert play(trickle, 4)[1].window.size == 4


def test_there_is_none_where_reserves_need_the_engines_capacity():
    rules = replace(UNBOUNDED, tiers={"interactive": TierRules(reserve=0.25), "standard": TierRules()})
    assert SLOTS <= play(briefs(9000), 5, rules)[1].window.capacity <= 2 * SLOTS
