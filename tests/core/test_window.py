"""The learned window against simulated engines, in virtual time. benchmarks/window.py uses real lengths."""

import random
from dataclasses import replace

import pytest

from benchmarks.scenarios import (
    FAST,
    UNBOUNDED,
    compare,
    enough,
    flood,
    lagging_gauge,
    light_users,
    live_gauge,
)
from tests.support.scheduler import Bench
from yourturn.core.backend import Offer
from yourturn.core.rules import BackendRules
from yourturn.core.window import Load
from yourturn.simulate.engine import PRESETS, EngineSpec
from yourturn.simulate.replay import BACKEND, Call, Replay
from yourturn.types.tickets import State

SECONDS = 40
SMALL = PRESETS["small-4"]
FLAT = EngineSpec(0.03, 0, 0, 8192, 4, 10**6)  # Four slots that do not slow each other.
gauges = pytest.mark.parametrize("gauge", [live_gauge, None], ids=["gauge", "opaque"])


def lengths(tokens_in, tokens_out):
    """Skewed lengths around these medians."""
    chance = random.Random(7)
    return [
        (
            min(8000, 1 + int(tokens_in * chance.lognormvariate(0, 0.7))),
            1 + int(tokens_out * chance.lognormvariate(0, 0.7)),
        )
        for _ in range(3000)
    ]


MIXES = {"chat": lengths(1000, 150), "code": lengths(1500, 15), "short": lengths(50, 200), "tiny": [(60, 1)]}


def flood_of(mix, seconds=SECONDS, **kwargs):
    return flood(MIXES[mix], enough(MIXES[mix], seconds), **kwargs)


def assert_holds(result):
    assert result.throughput >= 0.95
    assert result.light_p95_s < 1


def play(spec, calls, seconds, rules=None, **kwargs):
    replay = Replay(spec, replace(UNBOUNDED, backends={BACKEND: rules or BackendRules()}), **kwargs)
    replay.add(calls)
    replay.run(seconds)
    return replay


@gauges
@pytest.mark.parametrize("mix", MIXES)
def test_a_flood_keeps_its_throughput_and_light_users_start_at_once(mix, gauge):
    assert_holds(compare(flood_of(mix) + light_users(10, 38), SECONDS, gauge=gauge))


@gauges
def test_with_traffic_that_bypasses_the_gateway(gauge):
    bypass = [Call(i / 4, "bypass", *MIXES["chat"][i], direct=True) for i in range(4 * SECONDS)]
    assert_holds(compare(flood_of("chat") + bypass + light_users(10, 38), SECONDS, gauge=gauge))


@gauges
def test_a_flood_that_bypasses_the_gateway_cannot_close_the_window(gauge):
    ours = [Call(1.0, "ours", 40, 8) for _ in range(10)]
    play(SMALL, [Call(i / 5, "bypass", 40, 32, direct=True) for i in range(400)] + ours, 120, gauge=gauge)
    assert all(call.ended_at for call in ours)


@gauges
def test_after_a_cold_model_load(gauge):
    assert_holds(compare(flood_of("chat") + light_users(12, 38), SECONDS, gauge=gauge, load_s=10))


def test_a_long_model_load_is_not_mistaken_for_the_engines_speed():
    assert play(SMALL, flood([(40, 32)], 200), 70, load_s=30).most_engine_waiting <= 2


@gauges
@pytest.mark.parametrize(("first", "then"), [("tiny", "chat"), ("short", "code"), ("code", "short")])
def test_when_the_mix_of_lengths_changes(first, then, gauge):
    assert_holds(compare(flood_of(first, 10) + flood_of(then) + light_users(10, 38), SECONDS, gauge=gauge))


@pytest.mark.parametrize("spec", [SMALL, FLAT], ids=["slowing", "flat"])
@pytest.mark.parametrize("count", [40, 400])
@pytest.mark.parametrize(("streams", "least", "service_times"), [(True, 0.95, 2), (False, 0.9, 3)])
def test_an_opaque_engine_with_four_slots(spec, count, streams, least, service_times):
    direct = [replace(call, direct=True) for call in flood([(40, 32)], count)]
    play(spec, direct, 1000)
    direct_s = max(call.ended_at for call in direct)
    service_s = direct_s * 4 / count

    alone = flood([(40, 32)], count, streams=streams)
    play(spec, alone, 1000)
    assert direct_s / max(call.ended_at for call in alone) >= least

    light = [Call(direct_s * i / 11, f"light-{i}", 40, 32, streams) for i in range(1, 10)]
    play(spec, flood([(40, 32)], count, streams=streams) + light, 1000)
    waits = [(call.first_token_at if streams else call.ended_at) - call.at for call in light]
    assert max(waits) <= service_times * service_s


@pytest.mark.parametrize("streams", [True, False])
def test_a_single_slot_ends_up_with_one_waiting_behind_it(streams):
    replay = play(replace(FLAT, max_sequences=1), flood([(40, 32)], 1000, streams=streams), 100)
    replay.most_engine_waiting = 0
    replay.run(600)
    assert replay.most_engine_waiting <= 1


@pytest.mark.parametrize(("gauge", "least"), [(live_gauge, 0.95), (None, 0.8)], ids=["gauge", "opaque"])
def test_requests_that_do_not_stream_fill_a_large_engine(gauge, least):
    calls = flood([(40, 32)], enough([(40, 32)], SECONDS), streams=False) + light_users(10, 35)
    assert compare(calls, SECONDS, gauge=gauge).throughput >= least


@pytest.mark.parametrize("streams", [True, False])
def test_no_overshoot_between_scrapes(streams):
    calls = flood([(40, 32)], 500, streams=streams)
    assert play(FLAT, calls, 140, gauge=lagging_gauge(2.0)).most_engine_waiting <= 3
    assert all(call.ended_at for call in calls)


@pytest.mark.parametrize("streams", [True, False])
@pytest.mark.parametrize("stuck", [None, Load(0, 0, 0.0), Load(50, 256, 1.0), Load(0), Load(50)], ids=str)
def test_a_gauge_that_fails_or_freezes_gives_way_to_the_next_signal(stuck, streams):
    def gauge(load, now):
        return load if now < 10 else stuck

    calls = flood_of("short", streams=streams) + light_users(20, 38)
    assert compare(calls, SECONDS, gauge=gauge).throughput >= (0.9 if streams else 0.8)


def test_what_was_learned_outlasts_an_idle_spell():
    later = [Call(3600.0, "u", 50, 200, streams=False) for _ in range(300)]
    replay = play(FAST, flood([(50, 200)], 1500, streams=False) + later, 3600.01, gauge=live_gauge)
    assert replay.scheduler.ledger.running > 200


@gauges
def test_a_window_that_is_not_used_does_not_grow(gauge):
    trickle = [Call(i / 2, "u", 50, 40, streams=False) for i in range(200)]
    assert play(FAST, trickle, 110, gauge=gauge).scheduler.backends[BACKEND].window.size == 4


def test_a_stream_that_never_starts_does_not_block_the_rest_for_ever():
    bench = Bench(slots=None)
    _lost, second, third = (bench.submit(streams=True) for _ in range(3))
    bench.advance(5.1)
    bench.scheduler.progress(second, 1, bench.now)
    bench.advance()
    assert third in bench.started


def test_the_token_gap_guard_holds_the_gap():
    def mean_gap(rules):
        calls = flood_of("short")
        play(replace(FAST, per_sequence_s=0.0005), calls, 120, rules)
        late = [call for call in calls if call.ended_at and call.first_token_at > 60]
        return sum(call.ended_at - call.first_token_at for call in late) / sum(
            call.tokens_out - 1 for call in late
        )

    assert mean_gap(BackendRules()) > 2 * 0.05
    assert 0.04 < mean_gap(BackendRules(max_token_gap_s=0.05)) < 0.055


@pytest.mark.parametrize("end_s", [0, 0.3], ids=["prompt end", "late end"])
@pytest.mark.parametrize("tokens", [3, 100], ids=["short", "long"])
@pytest.mark.parametrize(("gap_s", "is_cut"), [(0.018, False), (0.022, True)])
def test_the_token_gap_guard_judges_tokens_that_come_one_by_one(tokens, gap_s, is_cut, end_s):
    bench = Bench(backends={"a": BackendRules(10, max_token_gap_s=0.02)})
    for _ in range(300 // tokens):
        ticket = bench.submit(streams=True)
        for _ in range(tokens):
            bench.advance(gap_s)
            bench.scheduler.progress(ticket, 1, bench.now)
        bench.finish(after_s=end_s)
    assert bench.scheduler.backends["a"].window.size == (1 if is_cut else 10)


def test_a_stream_that_is_cut_off_is_charged_for_every_token_that_it_showed():
    bench = Bench()
    ticket = bench.submit(streams=True)
    for _ in range(7):
        bench.advance(0.001)
        bench.scheduler.progress(ticket, 1, bench.now)
    bench.scheduler.settle(ticket, State.CANCELLED, bench.now)
    assert ticket.usage.tokens_out == 7


@pytest.mark.parametrize("concurrency", [None, 200])
def test_the_kv_guard_holds_the_cache(concurrency):
    replay = play(
        FAST, flood_of("chat", 80), 30, BackendRules(concurrency, max_kv_usage=0.4), gauge=live_gauge
    )
    usage = []
    for until in range(31, 70):
        replay.run(until)
        usage.append(replay.engine.load().kv_usage)
    assert min(usage) > 0.33 and max(usage) < 0.45
    waiting = next(reversed(replay.scheduler.open.values()))
    replay.scheduler.backend_load(BACKEND, Load(0, 100, 0.9), replay.now)
    assert replay.scheduler.outlook(waiting, replay.now)[1].code == "kv_pressure"


def test_a_gauge_shows_room_where_streams_hold_their_tokens_back():
    bench = Bench(slots=None)
    for _ in range(50):
        bench.submit(streams=True)
    for step in range(40):
        bench.advance(0.1)
        bench.scheduler.backend_load("a", Load(0, len(bench.started), step / 100), bench.now)
    assert len(bench.started) >= 6


@pytest.mark.parametrize("streams", [True, False])
def test_a_flood_on_one_model_leaves_another_models_slots_open(streams):
    bench = Bench(slots=None)
    bench.scheduler.backend_up("a", Offer({"x": "x", "y": "y"}), 0)
    for _ in range(10):
        bench.submit("flood", model="x", streams=streams)
    assert bench.submit("light", model="y", streams=streams) in bench.started


def test_streams_that_come_all_at_once_do_not_run_one_at_a_time():
    bench = Bench(slots=None)
    first, *_ = (bench.submit(streams=True) for _ in range(10))
    bench.advance(2)
    bench.scheduler.progress(first, 1, bench.now)
    bench.finish(after_s=0, tokens_out=50)
    assert bench.scheduler.ledger.running == 4


def test_a_newcomer_does_not_wait_on_a_stream_that_holds_its_tokens_back():
    bench = Bench(slots=None)
    talking, _silent, more = (bench.submit("agent", streams=True) for _ in range(3))
    for _ in range(20):
        bench.scheduler.progress(talking, 1, bench.now)
        bench.advance(0.1)
    assert bench.submit("light", streams=True) in bench.started and more not in bench.started


@pytest.mark.parametrize(("slots", "ready"), [(1, 1), (2, 1), (4, 2), (8, 2), (16, 1)])
def test_an_engine_with_a_few_slots_has_two_requests_ready(slots, ready):
    bench = Bench(slots=None)
    for _ in range(40):
        bench.submit(streams=True)
    for number in range(slots):
        bench.advance(4)
        for ticket in bench.started[: number + 1]:
            bench.scheduler.progress(ticket, 1, bench.now)
    bench.advance()
    assert len(bench.running) == slots + ready


def test_slots_that_come_free_together_are_refilled_together():
    bench = Bench(slots=None)
    for _ in range(20):
        bench.submit(streams=True)
    for number in range(4):
        bench.advance(0.5)
        bench.scheduler.progress(bench.started[number], 1, bench.now)
    bench.advance(0.1)
    for _ in range(4):
        bench.finish(after_s=0)
    assert bench.scheduler.ledger.running >= 3


def test_a_stream_passes_a_request_that_only_its_own_limit_holds_back():
    light = Call(1.0, "light", 50, 20)
    play(FAST, [*(Call(0.0, f"user-{i}", 200, 3000, streams=False) for i in range(5)), light], 2)
    assert light.first_token_at - light.at < 0.1


@pytest.mark.parametrize("mix", [[(40, 32)], lengths(40, 32)], ids=["even", "varied"])
def test_a_single_slot_is_not_overfilled_by_noise_from_light_users(mix):
    light = [Call(5.0 * i, f"light-{i % 8}", 40, 8, streams=False) for i in range(1, 200)]
    replay = play(replace(SMALL, max_sequences=1), flood(mix, 2000, streams=False) + light, 150)
    replay.most_engine_waiting = 0
    replay.run(1000)
    assert replay.most_engine_waiting <= 2
