"""Who may submit, see and act on jobs. The Unix users are pretended, and every card is drained."""

import pytest

from yourturn.config.unix_users import UnixUser
from yourturn.server.local import Peer

UIDS = {"root": 0, "u1": 1001, "u2": 1002}
JOB = {"command": ["train", "--private"], "name": "private-name", "workdir": "/private"}
ON_A_JOB = [
    ("GET", ""),
    ("DELETE", ""),
    ("GET", "/log"),
    ("GET", "/lease"),
    *(("POST", verb) for verb in ("/hold", "/release", "/retry", "/boost", "/exit?code=0")),
]


class People:
    """Each makes the arguments of a call from someone."""

    def __init__(self, lab):
        self.lab = lab

    def peer(self, name):
        return self.lab.http, {"Peer": name}

    def nobody(self):
        return self.lab.web, {}

    async def key(self, user, **rights):
        return self.lab.web, {"X-Api-Key": (await self.lab.client.add_key(user, **rights)).key}


async def call(who, method, path, headers=None, **arguments):
    http, own = who
    return await http.request(method, path, headers=own | (headers or {}), **arguments)


async def submit(who, headers=None, **fields):
    return await call(who, "POST", "/jobs", headers, json=JOB | fields)


@pytest.fixture
def new_people(new_lab, monkeypatch):
    def find(name):
        if name not in UIDS:
            raise ValueError(f"this machine has no Unix user {name!r}")
        return UnixUser(name, UIDS[name], "/")

    def peer(request, _):
        if not request.remote:
            name = request.headers.get("Peer", "root")
            return Peer(name, name == "root", 0)
        return None

    async def start(server_uid=0, **settings):
        monkeypatch.setattr("yourturn.config.unix_users.find_unix_user", find)
        monkeypatch.setattr("yourturn.server.job_rights.find_unix_user", find)
        monkeypatch.setattr("yourturn.server.job_rights._own_uid", lambda: server_uid)
        monkeypatch.setattr("yourturn.server.auth.socket_peer", peer)
        lab = await new_lab(**settings)
        await lab.client.drain("0")
        return People(lab)

    return start


@pytest.mark.parametrize("auth", ["open", "keys"])
async def test_nobody_else_can_read_or_act_on_a_job_though_they_know_its_id(new_people, auth):
    people = await new_people(auth=auth)
    owner = people.peer("u1")
    for _ in range(2):
        await submit(owner)
    await call(owner, "DELETE", "/tickets/2")
    others = [
        people.peer("u2"),
        await people.key("u1"),
        await people.key("u1", unix_user="u2"),
        await people.key("colleague", unix_user="u1"),
        await people.key("portal", proxy=True),
        *([people.nobody()] if auth == "open" else []),
    ]
    for other in others:
        as_owner = {"X-User": "u1"}
        for job in ("1", "2"):
            for method, path in ON_A_JOB:
                assert (await call(other, method, f"/tickets/{job}{path}", as_owner)).status_code == 404
        assert (await submit(other, after=["1"])).is_client_error
        lists = ("?state=all", "?state=all&order=turn", "?state=all&name=*", "?array=1")
        for path in (*(f"/tickets{query}" for query in lists), "/export?kind=jobs", "/status", "/usage"):
            assert "private" not in (await call(other, "GET", path, as_owner)).text
        seen = (await call(other, "GET", "/tickets?state=all", as_owner)).json()["tickets"]
        assert [ticket["id"] for ticket in seen] == ([None, None] if auth == "open" else [])
    for allowed in (owner, await people.key("u1", unix_user="u1"), await people.key("ops", admin=True)):
        ticket = (await call(allowed, "GET", "/tickets/1")).json()
        assert (ticket["state"], ticket["job"]["command"]) == ("waiting", JOB["command"])
        assert len((await call(allowed, "GET", "/export?kind=jobs")).json()["rows"]) == 1


async def test_a_keyless_view_names_no_job_even_in_a_reason(new_people):
    people = await new_people()
    await submit(people.peer("u1"), attached=True)
    await submit(people.peer("u1"), after=["1"])
    await people.lab.client.resume("0")
    assert "job 1" in (await call(people.peer("u1"), "GET", "/tickets/2")).text.lower()
    waiting = (await call(people.nobody(), "GET", "/tickets")).json()["tickets"][1]
    assert (waiting["user"], waiting["reason"]["code"], waiting["job"]["after"]) == ("u1", "dependency", [])
    assert "1" not in waiting["reason"]["message"]
    (card,) = (await call(people.nobody(), "GET", "/status")).json()["gpus"]
    assert (card["state"], card["jobs"]) == ("busy", [])


async def test_a_jobs_users_come_only_from_the_socket_or_the_key(new_people):
    people = await new_people()
    names = {"X-User": "u2", "X-OpenWebUI-User-Email": "u2"}
    for who, users in (
        (people.peer("u1"), ("u1", "u1")),
        (people.peer("root"), ("root", "root")),
        (await people.key("remote", unix_user="u1"), ("remote", "u1")),
    ):
        prefixed = who[0].base_url.copy_with(path="/u/u2/api/v1/jobs")
        for reply in (await submit(who, names), await call(who, "POST", prefixed, json=JOB)):
            assert (reply.json()["user"], reply.json()["job"]["unix_user"]) == users
    assert (await submit(people.nobody(), names)).status_code == 401
    assert (await submit(people.peer("uid-4242"))).status_code == 403
    for rights in ({}, {"admin": True}, {"proxy": True}):
        assert (await submit(await people.key("u1", **rights), names)).status_code == 403


async def test_no_key_can_have_anything_run_as_root(new_people):
    people = await new_people()
    root, admin = people.peer("root"), await people.key("root", admin=True)
    for rights in ({"unix_user": "root"}, {"unix_user": "gone"}, {"unix_user": "u1", "proxy": True}):
        assert (await call(root, "POST", "/keys", json={"user": "k", **rights})).status_code == 400
    await submit(root)
    assert (await call(admin, "DELETE", "/tickets/1")).json()["state"] == "cancelled"
    assert (await call(admin, "POST", "/tickets/1/retry")).status_code == 403
    assert (await call(root, "POST", "/tickets/1/retry")).json()["state"] == "waiting"


async def test_a_server_that_is_not_root_takes_jobs_only_for_its_own_user(new_people):
    people = await new_people(server_uid=UIDS["u1"])
    callers = [*map(people.peer, UIDS), *[await people.key("k", unix_user=name) for name in ("u1", "u2")]]
    assert [(await submit(who)).status_code for who in callers] == [403, 201, 403, 201, 403]


async def test_no_web_page_or_proxy_can_start_a_command(new_people):
    people = await new_people(auth="open", allowed_origins=["*"])
    key, page = await people.key("u1", unix_user="u1"), {"Origin": "http://page.test"}
    await submit(key)
    await call(key, "DELETE", "/tickets/1")
    for who in (key, people.peer("u1"), people.nobody()):
        assert (await submit(who, page)).status_code == 403
        assert (await call(who, "POST", "/tickets/1/retry", page)).status_code in (403, 404)
    proxied = {"X-Forwarded-For": "192.0.2.1"}
    assert (await submit(people.peer("root"), proxied)).status_code == 401
    assert (await call(people.peer("root"), "GET", "/keys", proxied)).status_code == 401
    assert (await submit(key, proxied)).status_code == 201
