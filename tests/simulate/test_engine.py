"""The engine model, against one that is written plainly and takes every step."""

import math
import random
from dataclasses import replace

import pytest

from yourturn.simulate.direct import play_direct
from yourturn.simulate.engine import PRESETS, EngineSpec
from yourturn.simulate.replay import Call, Replay
from yourturn.simulate.replica import TRANSIT_S

FAST = PRESETS["fast-256"]
TIGHT = EngineSpec(0.0201, 0.00103, 0.000207, 256, 6, 2000)


def traffic(rate, count=300):
    chance = random.Random(3)
    times = sorted(chance.uniform(0, count / rate) for _ in range(count))
    return [Call(at, "u", chance.choice([0, 9, 700]), chance.choice([0, 1, 30, 150])) for at in times]


def step_by_step(calls, spec):
    now, waiting, unread, unwritten, times = 0.0, list(calls), {}, {}, {}
    while waiting or unwritten:
        if not unwritten:
            now = max(now, waiting[0].at + TRANSIT_S)
        step_s = spec.step_s + (len(unwritten) - len(unread)) * spec.per_sequence_s
        budget = spec.prompt_tokens_per_step
        while budget:
            if not unread:
                if not waiting or waiting[0].at + TRANSIT_S > now or len(unwritten) == spec.max_sequences:
                    break
                if sum(c.tokens_in + c.tokens_out for c in [*unwritten, waiting[0]]) > spec.pool_tokens:
                    break
                call = waiting.pop(0)
                unread[call], unwritten[call] = call.tokens_in, call.tokens_out
            call, left = unread.popitem()
            if left > budget:
                unread[call] = left - budget
            budget -= min(left, budget)
        now += step_s + (spec.prompt_tokens_per_step - budget) * spec.per_prompt_token_s
        for call in [call for call in unwritten if call not in unread]:
            times.setdefault(call, []).append(now)
            unwritten[call] -= 1
            if unwritten[call] <= 0:
                del unwritten[call]
    return [time for call in calls for time in (times[call][0], times[call][-1])]


def times_of(calls):
    return [time for call in calls for time in (call.first_token_at, call.ended_at)]


@pytest.mark.parametrize("rate", [0.5, 3, 50], ids=["idle", "busy", "overloaded"])
def test_jumping_over_steps_and_holding_back_the_queue_change_no_time(rate):
    expected = pytest.approx(step_by_step(traffic(rate), TIGHT))
    play_direct(lazily := traffic(rate), TIGHT)
    assert times_of(lazily) == expected

    replay = Replay(TIGHT)
    replay.add(at_once := [replace(call, direct=True) for call in traffic(rate)])
    replay.run()
    assert times_of(at_once) == expected


def test_direct_holds_few_calls_however_far_one_replica_falls_behind():
    ended, most_open = [], 0

    def calls():
        nonlocal most_open
        for i in range(3000):
            most_open = max(most_open, i - len(ended))
            yield Call(i / 10, "u", 10, 500 if i % 2 else 1)

    play_direct(calls(), TIGHT, 2, ended.append)
    assert len(ended) == 3000 and most_open < 4 * TIGHT.max_sequences
    assert {(call.replica, call.tokens_out) for call in ended} == {(0, 1), (1, 500)}


@pytest.mark.parametrize(
    ("size", "cached"),
    [(math.inf, [0, 1024, 512, 1300]), (3 * 512, [0, 1024, 512, 512]), (0, [0, 0, 0, 0])],
    ids=["unlimited", "small", "off"],
)
def test_a_cached_prefix_is_not_read_again(size, cached):
    prompts = [(1, 2, 3), (1, 2, 4), (1, 5, 6), (1, 2, 3)]
    calls = [Call(10.0 * i, "u", 1300, 1, blocks=blocks) for i, blocks in enumerate(prompts)]
    play_direct(calls, replace(FAST, cache_tokens=size))
    assert [call.cached_tokens for call in calls] == cached
    waits = [TRANSIT_S + FAST.step_s + (1300 - hit) * FAST.per_prompt_token_s for hit in cached]
    assert [call.first_token_at - call.at for call in calls] == pytest.approx(waits)
