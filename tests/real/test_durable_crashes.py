"""kill -9 at random moments, during a batch and a stream of durable requests."""

import asyncio
import itertools
import json
import os
import random
import sqlite3
import sys
from collections import Counter
from contextlib import closing

import aiohttp
import pytest
from aiohttp import web

from testbed import engines
from tests.support.gateway import CHAT, chat
from yourturn.config.state import StateDir

KILLS, KILLS_WHILE_VALIDATING, LINES = 50, 5, 5000


class Echo:
    """An engine whose every reply is different, and names its request."""

    def __init__(self):
        self.runs, self.step_s = Counter(), 0.02

    async def answer(self, request):
        name = (await request.json())["messages"][0]["content"]
        self.runs[name] += 1
        run = self.runs[name]
        await asyncio.sleep(self.step_s)
        return web.json_response({"name": name, "run": run})


class Callers:
    def __init__(self, http, url):
        self.http, self.url = http, url
        self.tickets, self.seen, self.unanswered = {}, {}, 0

    async def call(self, method, path, **arguments):
        """Until a server answers it. A cut reply is no answer."""
        while True:
            try:
                async with self.http.request(method, self.url + path, **arguments) as response:
                    body = await response.read()
                    assert response.ok, body
                    return response.status, body
            except aiohttp.ClientError as error:
                self.unanswered += not isinstance(error, aiohttp.ClientConnectorError)
                await asyncio.sleep(0.02)

    async def json(self, *args, **kwargs):
        return json.loads((await self.call(*args, **kwargs))[1])

    async def keep_submitting(self, user, stop):
        for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            name = f"{user}-{number}"
            headers = {
                "Prefer": "respond-async",
                "X-User": user,
                "X-Queue-Tier": "batch",
                "Idempotency-Key": name,
            }
            self.tickets[name] = (await self.json("POST", CHAT, json=chat(name), headers=headers))["id"]
            if number % 5 == 0:
                self.seen[name] = await self.result(name)

    async def result(self, name):
        while True:
            status, body = await self.call("GET", f"/api/v1/tickets/{self.tickets[name]}/result?wait=30")
            if status == 200:
                return json.loads(body)

    async def batch(self, batch_id, passing):
        """Once it is in none of these states. The Batch API can only be polled."""
        while (batch := await self.json("GET", f"/v1/batches/{batch_id}"))["status"] in passing:
            await asyncio.sleep(0.1)
        return batch

    async def start_batch(self):
        lines = (
            {"custom_id": f"b{n}", "method": "POST", "url": CHAT, "body": chat(f"b{n}")} for n in range(LINES)
        )
        form = aiohttp.FormData({"purpose": "batch"})
        form.add_field("file", "\n".join(map(json.dumps, lines)), filename="in.jsonl")
        file = await self.json("POST", "/v1/files", data=form)
        asked = {"input_file_id": file["id"], "endpoint": CHAT, "completion_window": "24h"}
        return (await self.json("POST", "/v1/batches", json=asked))["id"]


@pytest.mark.timeout(600)
async def test_every_acknowledged_request_ends_with_exactly_one_result(stack, folder):
    rng, echo, port = random.Random(os.environ.get("CRASH_SEED", "1")), Echo(), engines.free_port()
    app = web.Application()
    app.router.add_post(CHAT, echo.answer)
    await (runner := web.AppRunner(app, handler_cancellation=True)).setup()
    stack.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    flags = ("--backend", f"http://127.0.0.1:{runner.addresses[0][1]}", "--concurrency", 8)
    command = (sys.executable, "-m", "yourturn", "serve", "--listen", f"127.0.0.1:{port}", *flags)
    callers = Callers(await stack.enter_async_context(aiohttp.ClientSession()), f"http://127.0.0.1:{port}")
    stop, batch_id, met, output = asyncio.Event(), None, Counter(), []
    streams = asyncio.gather(*(callers.keep_submitting(user, stop) for user in "uv"))
    stack.callback(streams.cancel)

    for kill in range(KILLS):
        with engines.child(*command) as server:
            await asyncio.to_thread(server.wait_for, "yourturn is ready")
            batch_id = batch_id or await callers.start_batch()
            passing = () if kill < KILLS_WHILE_VALIDATING else ("validating",)
            met[(await callers.batch(batch_id, passing))["status"]] += 1
            await asyncio.sleep(rng.uniform(0, 0.6))
            server.process.kill()
        output += server.output

    stop.set()
    echo.step_s = 0
    with engines.child(*command) as server:
        await streams
        results = {name: await callers.result(name) for name in callers.tickets}
        batch = await callers.batch(batch_id, ("validating", "in_progress", "finalizing"))
        _, content = await callers.call("GET", f"/v1/files/{batch['output_file_id']}/content")

    reruns = sum(echo.runs.values()) - len(echo.runs)
    print(f"{len(results)} requests, {reruns} runs repeated, {callers.unanswered} cut; {dict(met)}")
    assert "Traceback" not in "".join(output + server.output)
    assert all(result["name"] == name for name, result in results.items())
    assert callers.seen.items() <= results.items(), "a result changed after it had been read"
    lines = [json.loads(line) for line in content.splitlines()]
    assert sorted(line["custom_id"] for line in lines) == sorted(f"b{n}" for n in range(LINES))
    assert all(line["response"]["body"]["name"] == line["custom_id"] for line in lines)
    assert (batch["request_counts"], batch["error_file_id"]) == (
        {"total": LINES, "completed": LINES, "failed": 0},
        None,
    )
    with closing(sqlite3.connect(StateDir(folder / "s").database)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert database.execute("SELECT count(*) FROM durable WHERE batch IS NULL").fetchone() == (
            len(results),
        )
    assert min(reruns, callers.unanswered, len(callers.seen), met["in_progress"]) >= 20, (
        "the kills met too little"
    )
