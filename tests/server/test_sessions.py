import asyncio
import time

import pytest

from tests.support.gateway import CHAT, chat
from yourturn.cli.dashboard import dashboard
from yourturn.server import sessions


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


async def call(s, method, path, secret=None, **arguments):
    headers = bearer(secret) if secret else {}
    response = await s.http.request(method, f"{s.url}/api/v1{path}", headers=headers, **arguments)
    return response.status, await response.json()


async def by_link(s):
    link = await s.admin.sign_in_link()
    return (await call(s, "POST", "/sessions", json={"secret": link.secret}))[1]["token"]


@pytest.mark.parametrize(("auth", "status"), [("open", 200), ("keys", 401)])
async def test_a_stranger_is_told_whether_they_may_read(serve, auth, status):
    s = await serve(auth=auth)
    _, me = await call(s, "GET", "/me")
    assert (me["auth"], me["via"], me["may_read"], me["admin"]) == (auth, None, auth == "open", False)
    for path in ("/overview", "/line", "/fairness", "/gpus", "/accuracy"):
        assert (await call(s, "GET", path))[0] == status
    for secret in (None, "yt-mistyped"):
        assert (await call(s, "POST", "/links", secret))[0] == 401
        assert (await call(s, "POST", "/sessions", secret, json={}))[0] == 401


async def test_a_link_works_once_and_its_session_outlasts_a_restart(serve, stack):
    s = await serve(auth="keys")
    link = await s.admin.sign_in_link()
    assert link.url == f"{s.url}/#sign-in={link.secret}"
    _, session = await call(s, "POST", "/sessions", json={"secret": link.secret})
    assert (await call(s, "POST", "/sessions", json={"secret": link.secret}))[0] == 401
    await s.restart(stack)
    _, me = await call(s, "GET", "/me", session["token"])
    assert (me["via"], me["admin"], me["may_submit"]) == ("session", True, False)
    assert session["token"].encode() not in s.stored_bytes()
    assert (await call(s, "DELETE", "/sessions", session["token"]))[0] == 200
    await s.restart(stack)
    assert (await call(s, "GET", "/me", session["token"]))[0] == 401


async def test_links_and_sessions_expire(serve, monkeypatch):
    s = await serve()
    token, link, later = await by_link(s), await s.admin.sign_in_link(), time.time() + 86_401
    monkeypatch.setattr(sessions, "time", type("Later", (), {"time": lambda: later}))
    assert (await call(s, "POST", "/sessions", json={"secret": link.secret}))[0] == 401
    assert (await call(s, "GET", "/overview", token))[0] == 401


async def test_revoking_a_key_ends_its_sessions_and_links(serve):
    s = await serve(auth="keys")
    key = await s.admin.add_key("u1")
    _, link = await call(s, "POST", "/links", key.key)
    _, session = await call(s, "POST", "/sessions", key.key, json={})
    assert (session["me"]["user"], session["me"]["sees_all"]) == ("u1", False)
    assert (await call(s, "POST", "/drain?target=0", session["token"]))[0] == 403
    await s.admin.revoke_key(key.id)
    assert (await call(s, "GET", "/line", session["token"]))[0] == 401
    assert (await call(s, "POST", "/sessions", json={"secret": link["secret"]}))[0] == 401


async def test_even_an_admins_session_starts_nothing_and_makes_no_credentials(serve):
    s = await serve()
    token = await by_link(s)
    for path, body in [
        ("/jobs", {"command": ["true"]}),
        ("/tickets/1/retry", None),
        ("/tickets/1/release", None),
        ("/keys", {"user": "u1"}),
        ("/reload", None),
        ("/links", None),
        ("/sessions", {}),
    ]:
        assert (await call(s, "POST", path, token, json=body))[0] == 403, path
    for path in (CHAT, "/v1/batches"):
        assert (await s.http.post(s.url + path, json=chat(), headers=bearer(token))).status == 403


async def test_the_command_prints_a_link_or_for_a_stranger_the_plain_address(serve, capsys, monkeypatch):
    s = await serve()
    await asyncio.to_thread(dashboard)
    address, _, secret = capsys.readouterr().out.strip().partition("#sign-in=")
    assert address == f"{s.url}/"
    assert (await call(s, "POST", "/sessions", json={"secret": secret}))[1]["me"]["admin"]
    monkeypatch.setenv("YOURTURN_URL", s.url)
    await asyncio.to_thread(dashboard)
    assert capsys.readouterr().out == f"{s.url}/\n"
