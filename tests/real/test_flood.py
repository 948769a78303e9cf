"""The flood, judged by order and not by the clock. benchmarks/flood.py has the times."""

import asyncio

from testbed.engines import MODEL
from tests.support.gateway import chat

FLOOD = chat("Write a long story about the sea.", model=MODEL, stream=True, max_tokens=16, temperature=0)


async def test_a_light_user_starts_within_two_turns_of_the_engine(serve, real_engine):
    gateway = await serve(backends=[{"url": real_engine.url}])

    async def read(pending):
        assert (await (await pending).read()).endswith(b"data: [DONE]\n\n")

    floods = [asyncio.create_task(read(gateway.post(FLOOD, user="flood"))) for _ in range(40)]
    await asyncio.wait(floods, return_when=asyncio.FIRST_COMPLETED)
    (backend,) = (await gateway.admin.status()).backends
    assert backend.engine in ("llama.cpp", "ollama") and 3 <= backend.in_flight <= 7

    before = sum(task.done() for task in floods)
    light = await gateway.post(chat(model=MODEL, stream=True, max_tokens=4), user="light")
    await light.content.readline()
    assert sum(task.done() for task in floods) - before <= 2 * 4
    await asyncio.gather(*floods)
