"""Durable batch work on real llama.cpp, judged by order. benchmarks/durable.py has the times."""

import pytest

from testbed.engines import MODEL
from tests.support.gateway import CHAT, chat

BATCH = {"X-Queue-Tier": "batch"}


async def test_live_users_are_served_while_every_slot_has_a_long_batch_request(serve, llama):
    gateway = await serve(backends=[{"url": llama.url}])
    story = chat("Write a long story.", model=MODEL, max_tokens=900, ignore_eos=True)
    for _ in range(4):
        await gateway.submit(story, user="night", headers=BATCH)
    await gateway.until(lambda: sum(t.tokens_out > 0 for t in gateway.scheduler.open.values()) == 4)
    for pending in [gateway.post(chat(model=MODEL, stream=True, max_tokens=8), user=user) for user in "ab"]:
        assert (await (await pending).read()).endswith(b"data: [DONE]\n\n")
    assert sorted(t.aborts for t in gateway.scheduler.open.values() if t.durable) == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("path", "asked"), [(CHAT, chat("Name a colour.")), ("/v1/completions", {"prompt": "One, two,"})]
)
async def test_a_gathered_reply_is_the_plain_one(serve, llama, path, asked):
    gateway = await serve(backends=[{"url": llama.url}])
    asked |= {"model": MODEL, "max_tokens": 12, "cache_prompt": False, "logit_bias": [[1000, 100]]}
    plain = await (await gateway.post(asked, path)).json()
    gathered = await (await gateway.result(await gateway.submit(asked, path, headers=BATCH))).json()
    assert gathered.keys() == plain.keys()
    for name in ("object", "model", "choices", "usage"):
        assert gathered[name] == plain[name]
