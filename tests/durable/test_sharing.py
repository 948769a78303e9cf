"""A durable backlog takes nothing that is another's, and an engine's bad spell does not use it up."""

import pytest

from tests.support.gateway import chat, refusal
from yourturn.core import backlog
from yourturn.core.backlog import Backlog, QueueKey
from yourturn.gateway.durable import hand
from yourturn.gateway.durable.relay import Recorder
from yourturn.types.errors import Refused


@pytest.fixture(autouse=True)
def short_front_and_rest(monkeypatch):
    monkeypatch.setattr(backlog, "_LONGEST_FRONT", 2)
    monkeypatch.setattr(hand, "_REST_S", 0.01)
    monkeypatch.setattr("yourturn.core.scheduler._OVERLOAD_PAUSE_S", 0.0)


async def test_a_refused_boost_leaves_a_request_in_the_store(serve):
    gateway = await serve(1)
    for _ in range(6):
        await gateway.submit(headers={"X-Queue-Boost": "1"})
    assert len(gateway.scheduler.open) == 3


@pytest.mark.parametrize(("status", "times", "result"), [(429, 10, 200), (502, 2, 200), (502, 3, 502)])
async def test_its_queue_rests_while_the_engine_refuses(serve, engine, status, times, result):
    gateway = await serve(1)
    ticket = await gateway.submit()
    for _ in range(times):
        await (await engine.next()).reply({"error": "later"}, status)
    if result == 200:
        seen = await engine.next()
        assert [queue.setbacks > 1 for queue in gateway.server.durable.backlog.queues.values()] == [True]
        await seen.reply()
    assert (await gateway.result(ticket)).status == result


async def test_a_backlog_leaves_some_of_a_rate_for_live_requests(serve, engine):
    gateway, engine.automatic = await serve(defaults={"requests_per_minute": 4}), True
    for _ in range(6):
        await gateway.submit()
    assert (await gateway.post()).status == 200
    assert await refusal(gateway.post()) == (429, "rate_limit")


async def test_a_durable_upload_needs_no_room_in_the_live_line(serve):
    gateway = await serve(1, requests={"max_waiting_bytes": "1K"})
    for user in "ab":
        await gateway.queue(chat("x" * 600), user=user)
    await gateway.submit(chat("x" * 600), user="c")
    await gateway.holds(waiting=2, running=1)


@pytest.mark.parametrize("proxy", [False, True])
async def test_a_key_that_names_someone_reads_only_that_ones_results(serve, engine, proxy):
    gateway, engine.automatic = await serve(auth="keys"), True
    key = (await gateway.admin.add_key("app", proxy=proxy)).key
    ticket = await gateway.submit(key=key, user="ann")
    for named, status in (({"X-User": "ann"}, 200), ({"X-User": "bob"}, 404), ({}, 200)):
        headers = {"Authorization": f"Bearer {key}", **named}
        assert (await gateway.result(ticket, **headers)).status == status
        listed = await (await gateway.get("/api/v1/tickets?state=all", **headers)).json()
        assert len(listed["tickets"]) == (status == 200)


def test_a_backlog_that_cannot_move_leaves_room_for_other_models_and_tiers(monkeypatch):
    monkeypatch.setattr(backlog, "_OF_A_USER_IN_A_LINE", 1)
    stored = Backlog()
    stuck, *others = (
        stored.add(QueueKey("u", None, tier, "openai", model))
        for tier, model in (("batch", "a"), ("batch", "b"), (None, "a"))
    )
    stored.brought(stuck, object())
    for queue in (stuck, *others):
        queue.written = 5
        stored.stir(queue)
    assert list(iter(stored.hungry, None)) == others


async def test_a_gathered_reply_is_held_to_the_limit():
    recorder = Recorder(100, gathers=True)
    await recorder.open(200, [])
    recorder.frame_type = "text/event-stream"
    recorder.add(b'data: {"choices":[{"text":"%b"}]}\n\n' % (b"x" * 200))
    with pytest.raises(Refused, match="max_reply"):
        recorder.payload()
