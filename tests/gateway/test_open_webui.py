import asyncio
import json
import time

import jwt
import pytest

from tests.support.gateway import chat, read_frames, refusal
from yourturn.config.open_webui import OpenWebUISettings
from yourturn.gateway import updates
from yourturn.gateway.open_webui import StatusLine
from yourturn.server import end_users
from yourturn.types.tickets import Forecast

SECRET = "s" * 64
IN_A_CHAT = {"X-OpenWebUI-Chat-Id": "c1"}


def signed(secret=SECRET, algorithm="HS256", age_s=0, **changes):
    """What Open WebUI sends. None leaves a claim out."""
    now = int(time.time()) - age_s
    claims = {"sub": "42", "email": "u1@example.org", "iss": "open-webui", "iat": now, "exp": now + 300}
    claims = {name: value for name, value in (claims | changes).items() if value is not None}
    return {"X-OpenWebUI-User-Jwt": jwt.encode(claims, secret, algorithm)}


@pytest.fixture
def quick_updates(monkeypatch):
    monkeypatch.setattr(updates, "GRACE_S", 0.01)
    monkeypatch.setattr(updates, "_EVERY_S", 0.01)


async def test_a_signed_token_names_the_user_as_far_as_the_key_is_trusted(serve, engine, folder):
    (folder / "secret").write_text(SECRET + "\n")
    gateway = await serve(1, auth="keys", open_webui={"jwt_secret_file": "secret"})
    proxy, plain = [(await gateway.admin.add_key(name, proxy=name == "ui")).key for name in ("ui", "app")]
    await gateway.queue(headers=signed(), key=proxy, user="other")
    assert "X-OpenWebUI-User-Jwt" not in (await engine.next()).headers
    await gateway.queue(headers=signed(email=""), key=proxy)
    await gateway.queue(headers=signed(age_s=-10), key=plain)
    assert {(ticket.user, ticket.end_user) async for ticket in gateway.admin.tickets()} == {
        ("u1@example.org", None),
        ("42", None),
        ("app", "u1@example.org"),
    }
    assert await refusal(gateway.post(headers=signed())) == (401, "unauthorized")


async def test_a_bad_token_is_refused_with_its_cause(serve, engine, caplog):
    end_users._warn_once.cache_clear()
    gateway = await serve(open_webui={"jwt_secret": SECRET})
    for headers, cause in [
        (signed(age_s=400), "has expired"),
        (signed(age_s=-400), "in the future"),
        (signed("x" * 64), "signature is wrong"),
        (signed(None, "none"), "not an HS256 token"),
        (signed(algorithm="HS512"), "not an HS256 token"),
        (signed(iss="other"), "not an HS256 token"),
        (signed(exp=None), "not an HS256 token"),
        (signed(exp=[1]), "not an HS256 token"),
        (signed(sub=None), "not an HS256 token"),
        ({"X-OpenWebUI-User-Jwt": "é.b.c"}, "not an HS256 token"),
        (signed(email="a\nb"), "a user's name"),
        ({"X-OpenWebUI-User-Email": "u1@example.org"}, "is not signed"),
    ]:
        response = await gateway.post(headers=headers)
        assert response.status == 401, cause
        assert cause in (await response.json())["error"]["message"]
        assert cause in caplog.text
    assert not engine.seen


async def test_a_token_names_nobody_without_the_secret(serve):
    gateway = await serve()
    await gateway.queue(headers=signed())
    assert (await gateway.last_ticket()).user == "127.0.0.1"


@pytest.mark.parametrize("secret", ["", "short", " " * 40])
def test_a_weak_secret_is_an_error(secret):
    with pytest.raises(ValueError, match="at least 32 bytes"):
        OpenWebUISettings(jwt_secret=secret)


async def test_only_tasks_that_nobody_waits_for_are_demoted(serve, engine):
    gateway = await serve()
    engine.automatic = True
    tiers = {"": "standard", "query_generation": "standard", "title_generation": "batch"}
    for task, tier in tiers.items():
        response = await gateway.post(headers={"X-Queue-Task": task, "X-Queue-Tier": "standard"})
        assert response.headers["X-Queue-Tier"] == tier


@pytest.mark.parametrize(
    ("show", "headers", "shown"), [(True, IN_A_CHAT, True), (True, {}, False), (False, IN_A_CHAT, False)]
)
async def test_only_a_chat_sees_its_place_and_only_if_set(serve, engine, quick_updates, show, headers, shown):
    gateway = await serve(1, open_webui={"show_position": show})
    await gateway.queue()
    response = await gateway.post(chat(stream=True), headers=headers)
    for _ in range(2):
        await (await engine.next()).answer()
    frames = await read_frames(response)
    statuses = [frame["event"]["data"] for frame in frames if "event" in frame]
    expected = [("Next in line", None), ("Left the line", True)] if shown else []
    assert [(status["description"], status.get("hidden")) for status in statuses] == expected
    assert frames[len(statuses)]["choices"][0]["delta"]["content"]


async def test_a_refusal_takes_the_place_in_line_away(serve, quick_updates):
    gateway = await serve(1, open_webui={"show_position": True})
    await gateway.queue()
    response = await gateway.post(chat(stream=True), headers=IN_A_CHAT)
    await asyncio.wait_for(response.content.readuntil(b"Next in line"), 20)
    await gateway.admin.cancel(response.headers["X-Queue-Ticket"])
    hidden, error = await read_frames(response)
    assert hidden["event"]["data"]["hidden"] and error["error"]["code"] == "cancelled"


def test_a_status_is_sent_only_when_it_is_news_and_not_too_soon():
    line = StatusLine()
    moments = [(0, 3, 41), (1, 2, 30), (6, 3, 39), (7, 2, 2), (20, 1, None)]
    chunks = [line.show(Forecast(position, eta_s, None), now) for now, position, eta_s in moments]
    assert [json.loads(chunk[5:])["event"]["data"]["description"] for chunk in chunks if chunk] == [
        "Number 3 in line, about 40 s",
        "Number 2 in line, about 10 s",
        "Next in line",
    ]
