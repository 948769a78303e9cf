"""`yourturn serve` as a real process: signals, the settings file, and the commands that talk to it."""

import asyncio
import json
import signal
import sys

import aiohttp
import pytest

from testbed import engines
from tests.support.engine import DONE, token
from tests.support.gateway import CHAT, chat, read_frames


async def yourturn(*arguments):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "yourturn", *arguments, stdout=pipe, stderr=pipe
    )
    out, err = await process.communicate()
    assert b"Traceback" not in err
    return process.returncode, out.decode(), err.decode()


@pytest.fixture
async def start(stack, folder, engine):
    http = await stack.enter_async_context(aiohttp.ClientSession())

    async def start(settings="", *flags):
        (folder / "a.yaml").write_text(settings)
        flags = ("--backend", engine.url, "--concurrency", 1, "--config", folder / "a.yaml", *flags)
        context = engines.gateway(*flags, state=folder / "s")
        server = await asyncio.to_thread(context.__enter__)
        stack.push_async_callback(asyncio.to_thread, context.__exit__, None, None, None)
        server.post = lambda headers=None: http.post(
            server.url + CHAT, json=chat("private words", stream=True), headers=headers
        )
        server.get = lambda path: http.get(server.url + path)
        return server

    return start


async def test_sigterm_fails_readyz_sends_waiters_away_and_lets_streams_finish(start, engine):
    server = await start()
    running = asyncio.ensure_future(server.post())
    seen = await engine.next()
    waiting = await server.post({"X-Queue-Updates": "1"})
    server.process.send_signal(signal.SIGTERM)
    assert (await read_frames(waiting))[0]["error"]["code"] == "shutting_down"
    assert ((await server.get("/readyz")).status, (await server.get("/healthz")).status) == (503, 200)
    late = await server.post()
    assert (late.status, late.headers["Retry-After"]) == (503, "1")
    await seen.end(token("a", "stop") + DONE)
    assert await (await running).read() == token("a", "stop") + DONE
    assert await asyncio.to_thread(server.process.wait) == 0
    assert "private words" not in "".join(server.output)


async def test_those_who_wait_get_a_retryable_503_and_the_drain_has_a_limit(serve, engine):
    gateway = await serve(1, shutdown={"timeout": "10ms"})
    running, waiting = await gateway.queue(), await gateway.queue()
    await gateway.server.drain()
    for response in (await waiting, await running):
        assert (response.status, response.headers["X-Queue-Reason"]) == (503, "shutting_down")
        assert 1 <= int(response.headers["Retry-After"]) <= 60


async def test_a_second_signal_stops_at_once(start, engine):
    server = await start("shutdown: {timeout: 1h}")
    running = asyncio.ensure_future(server.post())
    await engine.next()
    server.process.send_signal(signal.SIGINT)
    await asyncio.to_thread(server.wait_for, "Signal again")
    server.process.send_signal(signal.SIGINT)
    assert ((await running).status, await asyncio.to_thread(server.process.wait)) == (503, 0)


async def test_a_changed_file_and_sighup_reload(start, folder):
    server = await start()
    (folder / "a.yaml").write_text("requests: {policy: fifo}")
    await asyncio.to_thread(server.wait_for, "Reloaded")
    server.process.send_signal(signal.SIGHUP)
    await asyncio.to_thread(server.wait_for, "Reloaded")
    (folder / "a.yaml").write_text("requests: [")
    await asyncio.to_thread(server.wait_for, "old settings stay")
    assert (await (await server.get("/api/v1/status")).json())["policy"] == "fifo"
    assert (await yourturn("config", "reload"))[0] == 2


async def test_a_second_server_is_refused_and_one_after_a_crash_is_not(start, engine):
    server = await start()
    code, _, err = await yourturn("serve", "--backend", engine.url, "--listen", "127.0.0.1:0")
    assert code == 2 and "already using" in err
    server.process.kill()
    await asyncio.to_thread(server.process.wait)
    assert (await yourturn("status"))[0] == 1
    await start()
    assert (await yourturn("status"))[0] == 0


async def test_the_verbs(start, engine):
    server = await start()
    running = asyncio.ensure_future(server.post({"X-User": "[red]ann"}))
    await engine.next()
    waiting = await server.post({"X-Queue-Updates": "1", "X-User": "bob", "X-Request-Id": "job/1"})
    ticket = waiting.headers["X-Queue-Ticket"]

    assert "1 waiting, 1 running" in (await yourturn())[1]
    assert json.loads((await yourturn("status", "--json"))[1])["backends"][0]["in_flight"] == 1
    _, first, second = (await yourturn("ls"))[1].splitlines()
    assert "[red]ann" in first and second.startswith(ticket)
    assert json.loads((await yourturn("show", ticket, "--json"))[1])["position"] == 1
    assert "engine_busy" in (await yourturn("show", "job/1"))[1]
    assert "The engine is full" in (await yourturn("why", ticket))[1]
    assert (await yourturn("cancel", "--name", "job/*"))[1] == f"{ticket} cancelled\n"
    code, _, err = await yourturn("why", "../status")
    assert code == 2 and "No ticket" in err
    running.cancel()


async def test_keys_are_made_before_and_while_a_server_runs(start, engine):
    engine.automatic = True
    before = (await yourturn("keys", "add", "ann"))[1]
    server = await start("", "--auth", "keys")
    during = (await yourturn("keys", "add", "bob", "--proxy"))[1]
    for key in (before, during):
        assert (await server.post({"Authorization": "Bearer " + key.removesuffix("\n")})).status == 200
    keys = {key["user"]: key for key in json.loads((await yourturn("keys", "ls", "--json"))[1])}
    assert (keys["ann"]["proxy"], keys["bob"]["proxy"]) == (False, True)
    assert (await yourturn("keys", "revoke", keys["ann"]["id"]))[0] == 0
    assert (await server.post({"Authorization": "Bearer " + before.strip()})).status == 401


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("serve --backend ftp://x", "not an HTTP address"),
        ("serve --backend 127.0.0.1:1 --policy best", "one of deadline, fair"),
        ("serve --backend 127.0.0.1:1 --listen 8470", "HOST:PORT"),
        ("serve --backend localhost:8470", "own address"),
        ("serve --backend {engine} --listen 127.0.0.1:{port}0000", "HOST:PORT"),
        ("serve --backend {engine}/x --listen 127.0.0.1:{port}", "already in use"),
        ("serve --config missing.yaml", "config init"),
        ("demo --backend {engine}/x", "404"),
    ],
)
async def test_a_wrong_call_exits_2_and_names_the_cause(engine, arguments, cause):
    code, _, err = await yourturn(*arguments.format(engine=engine.url, port=engine.port).split())
    assert code == 2 and cause in err


async def test_the_demo_shows_the_difference():
    code, out, err = await yourturn("demo", "--json")
    result = json.loads(out)
    assert code == 0 and result["simulated"] and "simulated" in err
    assert result["yourturn"]["light_first_token_s"] < result["direct"]["light_first_token_s"]


async def test_importing_the_package_loads_no_server_code():
    script = "import sys, yourturn; sys.exit(any(name.startswith(%r) for name in sys.modules))"
    script %= (("aiohttp", "sqlalchemy", "yourturn.server", "yourturn.core"),)
    assert await (await asyncio.create_subprocess_exec(sys.executable, "-c", script)).wait() == 0
