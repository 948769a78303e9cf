"""Merged requests, through a server."""

import asyncio
import json
import math

import pytest

from yourturn.cli.status import _print_merging

EMBED = "/v1/embeddings"
ONLY_WHEN_FULL = {"merge": {"max_size": 3, "max_delay": "1m"}}


def inputs(seen):
    given = seen.json["input"]
    return [given] if isinstance(given, str) else given


async def answer(seen):
    """Each text's embedding is the text itself, in base64's place. The last comes first."""
    if "bad" in inputs(seen):
        await seen.reply({"error": {"message": f"cannot embed {inputs(seen)}"}}, 400)
        return
    data = [{"index": at, "embedding": text} for at, text in enumerate(inputs(seen))]
    usage = {"prompt_tokens": 100, "total_tokens": 100}
    await seen.reply({"object": "list", "data": data[::-1], "usage": usage, "debug": inputs(seen)})


async def embed(gateway, *texts, **more):
    bodies = [{"model": "m", "input": text, "user": f"u{at}"} for at, text in enumerate(texts)]
    return [await gateway.queue(body, EMBED, **more) for body in bodies]


async def vectors(pending):
    return [(row["index"], row["embedding"]) for row in (await (await pending).json())["data"]]


async def test_each_gets_its_own_part_and_its_share_of_the_usage(serve, engine, capsys):
    gateway = await serve(backend=ONLY_WHEN_FULL)
    one, two = await embed(gateway, "a", ["b", "c"], headers={"X-Request-Id": "mine"})
    await answer(seen := await engine.next())
    assert seen.json == {"model": "m", "input": ["a", "b", "c"]} and "X-Request-Id" not in seen.headers
    assert await (await one).json() == {
        "object": "list",
        "data": [{"index": 0, "embedding": "a"}],
        "usage": {"prompt_tokens": 33, "total_tokens": 33},
    }
    assert (await vectors(two), (await two).headers["X-Queue-Merged"]) == ([(0, "b"), (1, "c")], "3")
    usages = [ticket.usage async for ticket in gateway.admin.tickets(state="all")]
    assert sorted((usage.tokens_in, usage.estimated) for usage in usages) == [(33, True), (67, True)]

    _print_merging((await gateway.admin.status()).backends)
    assert "2 requests in 1 batches, lately of 3 items (100% full)" in capsys.readouterr().out
    metrics = await (await gateway.get("/metrics")).text()
    assert f'yourturn_merge_size_sum{{backend="{engine.url}"}} 3.0' in metrics


async def test_a_hold_ends_without_the_tick(serve, engine, monkeypatch):
    monkeypatch.setattr("yourturn.gateway.dispatcher._TICK_S", 3600)
    monkeypatch.setattr("yourturn.gateway.watch._READY_EVERY_S", 3600)
    gateway = await serve(1, backend={"merge": {}})
    await embed(gateway, "a")
    assert (await engine.next()).json == {"model": "m", "input": "a", "user": "u0"}


async def test_nothing_is_merged_unless_it_is_set(serve, engine):
    gateway = await serve(1)
    await embed(gateway, "a", "b", "c")
    assert not any(ticket.work.merge_key for ticket in gateway.scheduler.open.values())


async def test_a_bad_input_fails_only_its_sender(serve, engine):
    gateway = await serve(1, backend=ONLY_WHEN_FULL)
    first, bad, last = await embed(gateway, "a", "bad", "c")
    for _ in range(5):
        await answer(await engine.next())
    assert (await vectors(first), await vectors(last)) == ([(0, "a")], [(0, "c")])
    assert ((await bad).status, await (await bad).json()) == (
        400,
        {"error": {"message": "cannot embed ['bad']"}},
    )


async def test_the_first_may_leave_and_the_engine_is_stopped_when_all_have(serve, engine):
    gateway = await serve(1, backend=ONLY_WHEN_FULL)
    first, *rest = await embed(gateway, "a", "b", "c")
    seen = await engine.next()
    first.cancel()
    await gateway.holds(waiting=0, running=2)
    await answer(seen)
    assert [await vectors(each) for each in rest] == [[(0, "b")], [(0, "c")]]

    leaving, seen = await embed(gateway, "a", "b", "c"), await engine.next()
    for each in leaving:
        each.cancel()
    await seen.closed.wait()
    assert not gateway.server.gateway.dispatcher.couriers


@pytest.mark.parametrize("remembered", [True, False], ids=["it cannot be split", "the engine dies"])
async def test_each_goes_alone_when(serve, engine, remembered):
    gateway = await serve(1, backend=ONLY_WHEN_FULL)
    pending = [await gateway.queue({"model": "m", "input": text}, EMBED) for text in "abc"]
    seen = await engine.next()
    await seen.reply({"data": [{"index": 0, "embedding": "abc"}]}) if remembered else seen.die()
    for _ in pending:
        await answer(await engine.next())
    assert [await vectors(each) for each in pending] == [[(0, text)] for text in "abc"]
    for text in "def":
        await gateway.queue({"model": "m", "input": text}, EMBED)
    assert inputs(await engine.next()) == (["d"] if remembered else ["d", "e", "f"])


async def test_durable_requests_are_merged_aborted_and_restarted(serve, engine, stack):
    gateway = await serve(1, backend=ONLY_WHEN_FULL, shutdown={"timeout": 0})
    bodies = [{"model": "m", "input": text} for text in "abc"]
    tickets = [await gateway.submit(body, EMBED, headers={"X-Queue-Tier": "batch"}) for body in bodies]
    aborted = await engine.next()
    live = gateway.post()
    await asyncio.wait_for(aborted.closed.wait(), 20)
    await (await engine.next()).answer()
    assert (await live).status == 200 and inputs(await engine.next()) == list("abc")
    await gateway.restart(stack)
    await answer(seen := await engine.next())
    assert inputs(seen) == list("abc")
    assert [await vectors(gateway.result(ticket)) for ticket in tickets] == [[(0, text)] for text in "abc"]


async def test_tensors_that_an_overloaded_engine_turns_away_go_again_together(serve, new_engine):
    triton = await new_engine(models=())
    triton.pages |= {"/v2/repository/index": [{"name": "m", "state": "READY"}], "/v2/health/ready": {}}
    gateway = await serve(backends=[{"url": triton.url, "engine": "triton", **ONLY_WHEN_FULL}])
    tensors = [{"name": "x", "datatype": "INT32", "shape": [1], "data": [number]} for number in range(3)]
    pending = [await gateway.queue({"inputs": [tensor]}, "/v2/models/m/infer") for tensor in tensors]
    await (await triton.next()).reply({"error": "the queue is full"}, 503)
    seen = await triton.next()
    await seen.reply({"model_name": "m", "outputs": seen.json["inputs"]})
    assert [(await (await each).json())["outputs"] for each in pending] == [[tensor] for tensor in tensors]


async def test_a_nan_in_one_reply_leaves_merging_on_for_others(serve, new_engine):
    triton = await new_engine(models=())
    triton.pages |= {"/v2/repository/index": [{"name": "m", "state": "READY"}], "/v2/health/ready": {}}
    backend = {"url": triton.url, "engine": "triton", "merge": {"max_size": 2, "max_delay": "1m"}}
    gateway = await serve(backends=[backend])

    async def infer(user, number):
        tensor = {"name": "x", "datatype": "FP32", "shape": [1], "data": [number]}
        return await gateway.queue({"inputs": [tensor]}, "/v2/models/m/infer", headers={"X-User": user})

    pending = [await infer("ann", -1), await infer("ann", 1)]
    for _ in range(3):
        (tensor,) = (seen := await triton.next()).json["inputs"]
        roots = [number if number > 0 else math.nan for number in tensor["data"]]
        reply = {"model_name": "m", "outputs": [tensor | {"data": roots}]}
        await seen.end(json.dumps(reply).encode(), "application/json")
    assert [b"NaN" in await (await each).read() for each in pending] == [True, False]
    await infer("bob", 2), await infer("cy", 3)
    assert (await triton.next()).json["inputs"][0]["data"] == [2, 3]
