"""A 50,000-line, 200 MB batch from upload to download: the server's memory, and a bystander's worst stall.

usage: python -m benchmarks.batch [LINES]

The engine is a mock that answers at once. The bystander asks for /healthz and for a completion in turn.
"""

import asyncio
import json
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import aiohttp
import psutil
from aiohttp import web

from testbed import engines
from yourturn import AsyncClient

CHAT = "/v1/chat/completions"
LINE_BYTES = 4000
REPLY = {"choices": [{"message": {"content": "word " * 200}}], "usage": {"prompt_tokens": 900}}


async def answer(request: web.Request) -> web.Response:
    await request.read()
    return web.json_response(REPLY if request.method == "POST" else {"data": [{"id": "m"}]})


def write(path: Path, count: int) -> None:
    with path.open("w") as file:
        for number in range(count):
            body = {"model": "m", "messages": [{"role": "user", "content": "word " * 773}]}
            line = json.dumps({"custom_id": f"{number:05}", "method": "POST", "url": CHAT, "body": body})
            print(line.ljust(LINE_BYTES - 1), file=file)


class Bystander:
    def __init__(self, server: engines.Child) -> None:
        self.stage, self.worst_s = "upload", defaultdict(float)
        self._url, self._process = server.url, psutil.Process(server.process.pid)
        self.idle = self.peak = self._process.memory_info().rss

    async def watch(self) -> None:
        async with aiohttp.ClientSession(self._url) as http:
            while True:
                for method, path, body in (("GET", "/healthz", None), ("POST", CHAT, {"model": "m"})):
                    key, began = (self.stage, path), time.monotonic()
                    async with http.request(method, path, json=body, raise_for_status=True) as response:
                        await response.read()
                    self.worst_s[key] = max(self.worst_s[key], time.monotonic() - began)
                self.peak = max(self.peak, self._process.memory_info().rss)
                await asyncio.sleep(0.02)


async def measure(server: engines.Child, path: Path, count: int) -> None:
    bystander, began = Bystander(server), time.monotonic()
    watching = asyncio.create_task(bystander.watch())
    async with AsyncClient(server.url) as client:
        batch = await client.create_batch((await client.upload(path)).id)
        bystander.stage = "validating"
        batch = await client.wait_batch(
            batch.id, on_news=lambda news: setattr(bystander, "stage", news.status)
        )
        bystander.stage = "download"
        lines = sum([piece.count(b"\n") async for piece in client.download(batch.output_file_id)])
    assert watching.cancel() and lines == count, batch
    print(f"{count:,} lines, {path.stat().st_size / 1e6:.0f} MB, in {time.monotonic() - began:.0f} s")
    print(
        f"memory: {bystander.idle / 1e6:.0f} MB idle, {(bystander.peak - bystander.idle) / 1e6:.0f} MB added"
    )
    for (stage, asked), seconds in bystander.worst_s.items():
        print(f"worst during {stage}: {seconds * 1000:.0f} ms for {asked}")


async def main(count: int) -> None:
    app = web.Application()
    app.add_routes([web.get("/v1/models", answer), web.post(CHAT, answer)])
    await (runner := web.AppRunner(app, access_log=None)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    flags = "--backend", f"http://127.0.0.1:{runner.addresses[0][1]}", "--concurrency", "64"
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder) / "in.jsonl", count)
        gateway = engines.gateway(*flags)
        server = await asyncio.to_thread(gateway.__enter__)  # It asks the engine, which is on this loop.
        try:
            await measure(server, path, count)
        finally:
            await asyncio.to_thread(gateway.__exit__, None, None, None)
    await runner.cleanup()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 50_000))
