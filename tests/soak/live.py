"""Callers who stay on the connection, or are meant to."""

import asyncio
import json
import socket
from contextlib import suppress

import aiohttp

from tests.soak.engine import ENDLESS, GARBAGE, MODEL, embedding_of, reset
from tests.soak.server import PATIENCE_S
from tests.support.engine import DONE

CHAT = "/v1/chat/completions"
# What a failing engine or a full line may lead to. Any other refusal is a fault.
EXCUSES = ("engine_failed", "engine_error", "no_backend", "expired", "deadline", "shed", "line_full")
_VIEWS = ("overview", "line", "fairness", "gpus", "accuracy", "forecast", "tickets", "usage", "status")


def chat(name, **more):
    turns = [{"role": "system", "content": f"{name} " * 80}]
    return {"model": MODEL, "messages": [*turns, {"role": "user", "content": name}], **more}


def judge(name, status, body):
    """How a reply ended. One that looks good must be whole, and this request's own."""
    if GARBAGE in body or b"a mishap" in body:
        return "the engine's own error"
    if status != 200 or b'"error"' in body:
        excuse = next((code for code in EXCUSES if f'"{code}"'.encode() in body), None)
        assert excuse, f"{name} got {status} {body[-300:]}"
        return excuse
    if b'"embedding"' in body:
        whole = [one["embedding"] for one in json.loads(body)["data"]] == [embedding_of(name)]
    else:
        whole = f'"{name}"'.encode() in body and (body.endswith(DONE) or json.loads(body))
    assert whole, f"{name} got a wrong or partial reply: {body[-300:]}"
    return "done"


async def ask(server, name, chance):
    path, asked, headers = CHAT, chat(name, stream=chance.random() < 0.5), {"X-User": name}
    if chance.random() < 0.05:
        path, asked = "/v1/embeddings", {"model": MODEL, "input": name}
    if chance.random() < 0.1:
        headers |= {"X-Queue-Updates": "1", "X-Request-Id": name}
    if chance.random() < 0.01:
        headers["X-Queue-Tier"] = "interactive"
    http = server.few if chance.random() < 1 / 3 else server.http
    if http is server.http and chance.random() < 0.1:  # Or its pool would stay as large as it has ever been.
        headers["Connection"] = "close"
    alive = server.alive_since()
    try:
        async with http.post(path, json=asked, headers=headers) as reply:
            return judge(name, reply.status, await reply.read())
    except aiohttp.ClientError as error:
        assert not alive(), f"{name} was cut off by a living server: {error!r}"
        return "cut by a kill"


async def vanish(server, name, chance):
    request = _raw(name, chat(name, stream=chance.random() < 0.5))
    when = chance.choice(["in the headers", "in the body", "before the reply", "during the reply"])
    with suppress(ConnectionError):
        reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
        try:
            writer.write(request[: {"in the headers": 40, "in the body": -40}.get(when)])
            await (reader.read(1) if when == "during the reply" else asyncio.sleep(chance.uniform(0, 0.05)))
        finally:
            reset(writer.transport) if chance.random() < 0.5 else writer.close()
    return when


async def stop_reading(server, name, chance):
    """Its reply never ends, so its ticket ends only if the server gives up on it."""
    loop, alive = asyncio.get_running_loop(), server.alive_since()
    with socket.socket() as line, suppress(ConnectionError):
        line.setblocking(False)
        line.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        await loop.sock_connect(line, ("127.0.0.1", server.port))
        await loop.sock_sendall(line, _raw(name, chat(ENDLESS, stream=True)))
        await loop.sock_recv(line, 1)
        path = f"/u/{name}/api/v1/tickets/{name}?wait={PATIENCE_S // 2}"
        reply, body, _ = await server.call("GET", path)
        if alive() and reply.status == 404:  # Only ended ones are dropped from the register.
            return "ended and forgotten"
        if alive():
            ticket = json.loads(body)
            assert ticket.get("state") in ("cancelled", "failed", "expired"), ticket
            return ticket["reason"]["code"]
    return "cut by a kill"


async def watch(server, name, chance):
    path = chance.choice(["/metrics", *(f"/api/v1/{view}" for view in _VIEWS)])
    reply, body, _ = await server.call("GET", path, admin=True)
    assert reply.ok, f"{path} got {reply.status} {body[:300]}"
    return "done"


def _raw(name, asked):
    body = json.dumps(asked)
    headers = f"Host: localhost\r\nX-User: {name}\r\nX-Request-Id: {name}\r\nContent-Length: {len(body)}"
    return f"POST {CHAT} HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode()
