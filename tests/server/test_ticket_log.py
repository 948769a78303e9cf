import asyncio
import hashlib
import json
import os
import signal
import subprocess
import sys

import httpx
import pytest

from tests.merge.test_requests import EMBED, answer
from tests.support.gateway import CHAT, chat
from tests.support.metrics import scrape
from yourturn.gateway.tracing import trace_id
from yourturn.server.stderr import Outlet

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
PARENT = f"00-{TRACE}-00f067aa0ba902b7-01"


@pytest.fixture
def logged(monkeypatch, folder):
    """Returns what has been logged so far."""
    outlet = Outlet()
    monkeypatch.setattr("yourturn.server.server.STDERR", outlet)
    with (folder / "log").open("wb") as file:
        outlet.open(file.fileno())

        def read():
            outlet.flush()
            return (folder / "log").read_text()

        yield read
        outlet.is_open = False
        read()


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


async def test_a_line_has_the_trace_and_nothing_that_is_secret(logged, serve, engine):
    engine.automatic = True
    gateway = await serve(1)
    headers = {"traceparent": PARENT, "X-Request-Id": "secret-name"}
    reply = await gateway.post(chat("secret words"), user="ann", headers=headers)
    await gateway.holds(waiting=0, running=0)
    stored = await gateway.submit(chat("secret words"), headers=headers)
    await gateway.result(stored)
    live, durable = lines(logged())
    expected = {"state": "done", "model": "m", "tokens_out": 3, "trace_id": TRACE}
    assert live.items() >= (expected | {"kind": "request", "user": "ann"}).items()
    assert durable.items() >= (expected | {"kind": "durable"}).items()
    assert [seen.headers["traceparent"] for seen in engine.seen] == [PARENT, PARENT]
    ticket = reply.headers["X-Queue-Ticket"]
    assert live["ref"] == hashlib.sha256(ticket.encode()).hexdigest()[:16]
    assert not any(text in logged() for text in ("secret", "Paris", ticket[-16:], stored["id"][-16:]))


async def test_a_trace_outlasts_a_restart(logged, serve, engine, stack):
    gateway = await serve(1)
    stored = await gateway.submit(headers={"traceparent": PARENT})
    await engine.next()
    engine.automatic = True
    await gateway.restart(stack)
    await gateway.result(stored)
    assert [line["trace_id"] for line in lines(logged())] == [TRACE]
    assert engine.seen[-1].headers["traceparent"] == PARENT


async def test_a_merged_request_carries_its_first_valid_trace(serve, engine):
    gateway = await serve(1, backend={"merge": {"max_size": 2, "max_delay": "20s"}})
    for parent in ("nonsense", PARENT):
        await gateway.queue({"model": "m", "input": "a"}, EMBED, headers={"traceparent": parent})
    seen = await engine.next()
    assert (seen.json["input"], seen.headers["traceparent"]) == (["a", "a"], PARENT)
    await answer(seen)


async def test_a_name_cannot_break_the_line(logged, serve, new_engine):
    engine = await new_engine(models=())
    engine.automatic = True
    gateway = await serve(backends=[{"url": engine.url}])
    await gateway.post(chat(model='a"}\n{"\r\x1b[2J\x85\u2028\x9b'), headers={"traceparent": '"}'})
    await gateway.holds(waiting=0, running=0)
    (line,) = lines(logged())
    assert logged().rstrip("\n").isprintable() and "trace_id" not in line


async def test_a_job_has_a_line_until_the_setting_is_off(logged, lab):
    job = await lab.submit(["sh", "-c", "exit 3 # secret"])
    await lab.until(job, "failed")
    lab.write(log={"tickets": False})
    lab.server.reload()
    await lab.until(await lab.submit(), "done")
    (line,) = lines(logged())
    assert line.items() >= {"kind": "job", "ref": job, "exit_code": 3, "gpus": 1, "state": "failed"}.items()
    assert "secret" not in logged()


@pytest.mark.parametrize(
    ("header", "valid"),
    [
        (PARENT, True),
        (f"01{PARENT[2:]}-more", True),
        (f"{PARENT}-more", False),
        (f"ff{PARENT[2:]}", False),
        (PARENT.upper(), False),
        (PARENT.replace(TRACE, "0" * 32), False),
        (f"00-{TRACE}-{'0' * 16}-01", False),
        (f"{PARENT}\n", False),
    ],
)
def test_which_traceparents_are_valid(header, valid):
    assert trace_id({"traceparent": header}) == (TRACE if valid else None)


def test_lines_are_whole_or_counted_as_dropped():
    reader, writer = os.pipe()
    outlet, count = Outlet(), 60_000
    outlet.open(writer)
    for _ in range(count):
        outlet.put(b"x" * 99)
    assert outlet.dropped
    with os.fdopen(reader, "rb") as pipe:
        assert {pipe.readline() for _ in range(count - outlet.dropped)} == {b"x" * 99 + b"\n"}
    os.close(writer)


async def test_a_server_whose_stderr_is_never_read_serves_reloads_and_stops(engine, folder):
    engine.automatic = True
    (folder / "a.yaml").write_text("listen: 127.0.0.1:0")
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with pytest.raises(BlockingIOError):
        while True:
            os.write(writer, b"x" * 4096)
    os.set_blocking(writer, True)
    command = ["-m", "yourturn", "serve", "--backend", engine.url, "--config", folder / "a.yaml"]
    server = await asyncio.create_subprocess_exec(
        sys.executable, *command, stdout=subprocess.PIPE, stderr=writer
    )
    try:
        async with asyncio.timeout(30), httpx.AsyncClient(trust_env=False) as http:
            server.url = (await server.stdout.readline()).decode().split()[5].removesuffix("/v1")
            for _ in range(3):
                assert (await http.post(server.url + CHAT, json=chat())).status_code == 200
                server.send_signal(signal.SIGHUP)  # It logs that it has reloaded.
            assert (await scrape(server))["tickets_total", "done"] == 3
            server.terminate()
            assert await server.wait() == 0
    finally:
        if server.returncode is None:
            server.kill()
        os.close(reader)
        os.close(writer)
