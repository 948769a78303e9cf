"""Calls through the real scheduler, in virtual time."""

import gc
from collections import Counter

from yourturn.core.rules import BackendRules, Rules
from yourturn.simulate.engine import PRESETS
from yourturn.simulate.replay import Call, Replay

SMALL = PRESETS["small-4"]
ONE_AT_A_TIME = {"any": BackendRules(concurrency=1)}


def play(calls, rules=None, **kwargs):
    ended = []
    replay = Replay(SMALL, rules, on_end=ended.append, **kwargs)
    replay.add(calls)
    replay.run()
    assert Counter(ended) == Counter(calls)
    return replay


def test_a_call_records_what_became_of_it():
    calls = [Call(at, "u", 40, 50) for at in (0.0, 5.0, 5.1)]
    play(calls, Rules(backends=ONE_AT_A_TIME))
    _, at_once, waited = calls
    assert at_once.forecast is None and at_once.dispatched_at == 5
    assert waited.forecast.position == 1 and waited.forecast.eta_s > 0
    assert at_once.ended_at == waited.dispatched_at < waited.first_token_at < waited.ended_at
    assert waited.generated == waited.ticket.tokens_out == 50 and waited.reason is None


def test_each_way_of_not_being_served_has_its_code():
    calls = [
        Call(0.0, "u", 40, 500),
        Call(0.1, "u", SMALL.pool_tokens, 1),
        Call(0.2, "u", 40, 5, max_wait_s=1),
        Call(0.3, "u", 40, 5),
    ]
    play(calls, Rules(max_waiting=1, backends=ONE_AT_A_TIME))
    assert [call.reason for call in calls] == [None, "too_large", "expired", "line_full"]
    assert 1.2 <= calls[2].refused_at <= 1.31 and calls[2].ended_at is None


def test_a_call_with_no_output_ends_once_its_prompt_is_read():
    calls = [Call(0.0, "u", 3000, 0, streams) for streams in (True, False)] + [Call(0.0, "u", 0, 0)]
    play(calls)
    assert all(call.first_token_at == call.ended_at and not call.generated for call in calls)


def test_replicas_share_the_work_and_each_has_the_first_backends_rules():
    alone, shared = ([Call(0.0, "u", 40, 20) for _ in range(30)] for _ in range(2))
    play(alone, Rules(backends=ONE_AT_A_TIME))
    play(shared, Rules(backends=ONE_AT_A_TIME), replicas=3)
    assert Counter(call.replica for call in shared) == {0: 10, 1: 10, 2: 10}
    assert 2.99 < alone[-1].ended_at / shared[-1].ended_at < 3.01


def test_the_scheduler_hears_of_tokens_while_they_stream():
    replay = Replay(SMALL)
    replay.add([call := Call(0.0, "u", 40, 1000)])
    replay.run(10)
    assert call.generated == 475 and 0 <= call.generated - call.ticket.tokens_out <= 15


def test_a_stream_of_calls_is_taken_as_it_falls_due_and_not_kept():
    replay = Replay(SMALL)
    replay.stream(Call(float(i), "streamed", 40, 5) for i in range(10**9))
    replay.run(500)
    assert sum(type(thing) is Call and thing.user == "streamed" for thing in gc.get_objects()) < 5


def test_idle_years_are_jumped():
    play([Call(0.0, "u", 40, 5), Call(1e8, "u", 40, 5)], gauge=lambda load, _: load, new_rules=lambda _: None)


def test_a_conversation_returns_to_the_replica_that_has_it_cached():
    calls = [
        Call(
            10.0 * turn + (talk + turn) % 3,
            "u",
            1024 + 512 * turn,
            5,
            blocks=(0, *range(talk, talk + turn + 1)),
        )
        for turn in range(4)
        for talk in (100, 200, 300)
    ]
    play(calls, replicas=3)
    assert [call.cached_tokens for call in calls[3:]] == [call.tokens_in - 512 for call in calls[3:]]


def test_a_call_recalled_from_a_stalled_replica_is_served_once_by_another():
    ended = []
    replay = Replay(
        SMALL, Rules(backends={"any": BackendRules(stall_timeout_s=5)}), replicas=2, on_end=ended.append
    )
    replay.replicas[0]._load_s = 1000
    replay.add([call := Call(0.0, "u", 40, 5)])
    replay.run()
    assert ended == [call] and (call.replica, call.ticket.attempts, call.reason) == (1, 2, None)
    assert 5 <= call.dispatched_at < call.ended_at < 6
