"""Whether one caller's bad behaviour is felt by the others, on a real server with a mock engine.

usage: python -m benchmarks.isolation

A bystander calls /healthz every 5 ms throughout. Each row gives how long the act took to be dealt
with, and the bystander's slowest reply meanwhile, also as a multiple of the slowest with no act.
"""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from functools import partial
from urllib.parse import urlsplit

import httpx

from testbed import engines
from tests.support.engine import Engine, token
from tests.support.gateway import chat, raw_post

STREAM = raw_post(json.dumps(chat(stream=True)).encode())
BAD_REQUESTS = {
    "malformed JSON, 30 MiB": raw_post(b'{"a":"' + b"x" * (30 << 20)),
    "JSON nested 10 million deep": raw_post(b'{"a":' + b"[" * 10_000_000),
    "30 MiB of empty lists, unclosed": raw_post(b'{"a":[' + b"[]," * (10 << 20)),
    "a declared body of 1 GiB": raw_post(b"", length=1 << 30),
    "a bad header value": raw_post(b"{}", headers=b"X-Queue-Max-Wait: soon\r\n"),
    "a stalled upload": raw_post(b"{", length=100),
}


async def send(url: str, request: bytes) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
    for start in range(0, len(request), 1 << 18):
        writer.write(request[start : start + (1 << 18)])
        await writer.drain()
    return reader, writer


async def be_refused(url: str, request: bytes) -> None:
    reader, writer = await send(url, request)
    assert (await reader.readline()).split()[1].startswith(b"4")
    writer.close()


async def leave_early(url: str, engine: Engine) -> None:
    _, writer = await send(url, STREAM)
    seen = await engine.next()
    writer.close()
    await seen.closed.wait()


async def drop_long_streams(url: str, engine: Engine) -> None:
    piece = token("x" * 200) * 100

    async def stream() -> asyncio.StreamWriter:
        async with starting:
            reader, writer = await send(url, STREAM)
            seen = await engine.next()
        for _ in range((5 << 20) // len(piece)):
            await seen.send(piece)
            await reader.readexactly(len(piece))
        return writer

    starting = asyncio.Lock()
    for writer in await asyncio.gather(*(stream() for _ in range(30))):
        writer.close()
    await asyncio.gather(*(seen.closed.wait() for seen in engine.seen))


def bystander(url: str, done: asyncio.Event) -> float:
    slowest = 0.0
    with httpx.Client(trust_env=False) as http:
        while True:
            slowest = max(slowest, http.get(f"{url}/healthz").elapsed.total_seconds())
            if done.is_set():
                return slowest
            time.sleep(0.005)  # noqa: TID251


async def measure(url: str, act: Callable[[], Awaitable[object]]) -> tuple[float, float]:
    done = asyncio.Event()
    watching = asyncio.create_task(asyncio.to_thread(bystander, url, done))
    await asyncio.sleep(0.2)
    began = time.monotonic()
    try:
        await asyncio.wait_for(act(), 60)
    finally:
        done.set()
    return time.monotonic() - began, await watching


async def main(engine: Engine, url: str) -> None:
    acts = {name: partial(be_refused, url, request) for name, request in BAD_REQUESTS.items()}
    acts["a caller leaves, until the engine sees it"] = partial(leave_early, url, engine)
    acts["30 streams of 5 MiB, then dropped together"] = partial(drop_long_streams, url, engine)
    _, quiet_s = await measure(url, partial(asyncio.sleep, 2))
    print(f"| act | dealt with in | slowest /healthz (quiet: {quiet_s * 1000:.0f} ms) |\n|---|---|---|")
    for name, act in acts.items():
        took_s, slowest_s = await measure(url, act)
        print(
            f"| {name} | {took_s * 1000:,.0f} ms | {slowest_s * 1000:.0f} ms ({slowest_s / quiet_s:.0f} x) |"
        )


if __name__ == "__main__":
    with asyncio.Runner() as runner:
        mock = runner.run(Engine().start())
        with engines.gateway("--backend", mock.url, "--concurrency", 30) as server:
            runner.run(main(mock, server.url))
        runner.run(mock.stop())
