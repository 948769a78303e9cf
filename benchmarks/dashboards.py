"""What twenty open dashboards cost a real server, with a mock engine that ends five requests a second.

The pages' own calls are made at their own pace, and the cost is the server's CPU time beyond what it takes
with none open. `hook` times what the dashboard adds to each request.

usage: python -m benchmarks.dashboards [quiet|requests|crowd|jobs|hook]...
"""

import asyncio
import itertools
import resource
import sys
import tempfile
import time
import timeit
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import aiohttp
import psutil
import uvloop

from testbed import engines
from tests.support.engine import Engine
from tests.support.gateway import CHAT, chat
from yourturn import AsyncClient
from yourturn.config.source import Source
from yourturn.config.state import StateDir
from yourturn.core.ticket import Ticket, Work
from yourturn.server.server import Server
from yourturn.types.tickets import State, Usage

DASHBOARDS, WAITING = 20, 10_000
EVERY_S, STATUS_EVERY = 2.0, 10  # As in the dashboard's lib/live.js.
AT_ONCE = 1000  # Connections, so that the server's listen backlog does not overflow.
SETTINGS = f"defaults: {{max_waiting: {WAITING}}}\nrequests: {{max_wait: 7d}}"
WARM_S, MEASURE_S = 2.0, 20.0
PAGES = ("overview", "line", "fairness", "gpus", "accuracy")
SLOWER_S = {"fairness": 4.0, "accuracy": 4.0}  # Their pages' `everyMs`.
CASES = {
    "quiet": (20, 0, 0),
    "requests": (20, WAITING, 0),
    "crowd": (500, WAITING, 0),
    "jobs": (20, 0, WAITING),
}


def bearer(secret: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {secret}"}


async def keep_answering(engine: Engine) -> None:
    while True:
        seen = await engine.next()
        await asyncio.sleep(0.2)
        await seen.reply()


async def keep_asking(http: aiohttp.ClientSession, key: str, user: str) -> None:
    while True:
        async with http.post(CHAT, json=chat(), headers=bearer(key) | {"X-User": user}) as response:
            assert response.status == 200, await response.text()
            await response.read()


async def submit(http: aiohttp.ClientSession, count: int) -> None:
    for _ in range(count):
        async with http.post("/api/v1/jobs", json={"command": ["true"], "workdir": "/"}) as response:
            assert response.status == 201, await response.text()
            await response.read()


async def keep_looking(http: aiohttp.ClientSession, token: str, page: str, delay_s: float) -> None:
    await asyncio.sleep(delay_s)
    for turn in itertools.count():
        for path in (page, "status") if page == "line" and not turn % STATUS_EVERY else (page,):
            async with http.get(f"/api/v1/{path}", headers=bearer(token)) as response:
                assert response.status == 200, await response.text()
                await response.read()
        await asyncio.sleep(SLOWER_S.get(page, EVERY_S))


@asynccontextmanager
async def running(work: Sequence[asyncio.Task[None]]) -> AsyncIterator[None]:
    try:
        yield
        for task in work:
            if task.done():
                task.result()
    finally:
        for task in work:
            task.cancel()
        await asyncio.gather(*work, return_exceptions=True)


async def share_of_a_core(pid: int) -> float:
    await asyncio.sleep(WARM_S)
    process, began = psutil.Process(pid), time.monotonic()
    before = sum(process.cpu_times()[:2])
    await asyncio.sleep(MEASURE_S)
    return (sum(process.cpu_times()[:2]) - before) / (time.monotonic() - began)


async def measure(users: int, requests: int, jobs: int) -> list[float]:
    """With none open, and then the cost of: an admin on every page, and twenty users each on their line."""
    async with AsyncExitStack() as stack:
        state = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        engine = await Engine().start()
        stack.push_async_callback(engine.stop)
        flags = ("--backend", engine.url, "--concurrency", 1, "--auth", "keys", "--fake-gpus", 8)
        (settings := state / "settings.yaml").write_text(SETTINGS)
        started = engines.gateway(*flags, "--config", settings, state=state)
        server = await asyncio.to_thread(stack.enter_context, started)
        stack.callback(server.process.kill)
        admin = await stack.enter_async_context(AsyncClient(state_dir=state))
        unbounded, patient = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout()
        http = await stack.enter_async_context(
            aiohttp.ClientSession(server.url, connector=unbounded, timeout=patient)
        )

        async def sign_in(key: str) -> str:
            async with http.post("/api/v1/sessions", json={}, headers=bearer(key)) as response:
                return str((await response.json())["token"])

        proxy = (await admin.add_key("proxy", proxy=True)).key
        tokens = [await sign_in((await admin.add_key(f"u{n}")).key) for n in range(DASHBOARDS)]
        admins = [await sign_in((await admin.add_key("admin", admin=True)).key)] * DASHBOARDS
        for card in range(8 if jobs else 0):
            await admin.drain(str(card))  # So that no process is left behind.
        local = aiohttp.UnixConnector(str(StateDir(state).socket))
        async with aiohttp.ClientSession("http://localhost", connector=local) as socket:
            await asyncio.gather(*(submit(socket, jobs // 50) for _ in range(50)))
        load = [asyncio.create_task(keep_answering(engine))]
        await stack.enter_async_context(running(load))
        for number in range(requests + 1):
            load.append(asyncio.create_task(keep_asking(http, proxy, f"u{number % users}")))
            while not number % AT_ONCE and (await admin.status()).waiting < number - AT_ONCE // 10:
                for task in (await asyncio.wait(load, timeout=0.2))[0]:
                    task.result()
        found = [await share_of_a_core(server.process.pid)]
        for viewers, pages in ((admins, PAGES), (tokens, ("line",))):
            looks = [
                asyncio.create_task(
                    keep_looking(http, token, pages[n % len(pages)], n * EVERY_S / DASHBOARDS)
                )
                for n, token in enumerate(viewers)
            ]
            async with running(looks):
                found.append(await share_of_a_core(server.process.pid) - found[0])
        return found


async def hook_us() -> float:
    with tempfile.TemporaryDirectory() as folder:
        (settings := Path(folder, "settings.yaml")).write_text("listen: 127.0.0.1:0")
        async with Server(Source(file=settings), StateDir(Path(folder, "s"))) as server:
            ticket = Ticket("t", "u1", Work(), state=State.DONE, started_at=1.5, usage=Usage(100, 20))
            return min(timeit.repeat(lambda: server.pulse.ended(ticket), number=10_000, repeat=9)) * 100


def main(names: Sequence[str]) -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    print(
        "| waiting | none open | 20 of an admin's, on all pages | 20 users', on the line |"
        + "\n|"
        + " --- |" * 4
    )
    for name in names:
        if name == "hook":
            print(f"\nEach request: {uvloop.run(hook_us()):.1f} us")
            continue
        users, requests, jobs = CASES[name]
        none, admins, own = uvloop.run(measure(users, requests, jobs))
        what = f"{jobs:,} jobs" if jobs else f"{requests:,} requests of {users} users"
        print(f"| {what} | {none:.1%} | {admins:+.1%} | {own:+.1%} |", flush=True)


if __name__ == "__main__":
    if not set(sys.argv[1:]) <= {*CASES, "hook"}:
        sys.exit(__doc__)
    main(sys.argv[1:] or [*CASES, "hook"])
