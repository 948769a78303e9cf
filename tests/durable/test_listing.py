"""Pages of one user's durable requests."""

import pytest

from tests.support.database import opened
from yourturn.config.state import StateDir
from yourturn.core import backlog
from yourturn.server.api import durable_listing
from yourturn.store import durable as store
from yourturn.store.durable import Filter, Payload, Stored

_WHO = (("a", "a"), ("b", "a"), ("b", "b"), ("a", "c"))  # Users, and who sent it for them.


def fill(connection, who):
    rows = [Stored(n, "", *pair, None, None, None, "", n, 0, 0, 0, "") for n, pair in enumerate(who, 1)]
    store.add(connection, [(row, Payload("", b"")) for row in rows])


def test_an_owner_lists_what_is_theirs_and_what_they_sent_in_order(folder):
    with opened(StateDir(folder / "s")) as database, database.begin() as connection:
        fill(connection, _WHO * 2)

        def numbers(after, limit, user=None, newest=False):
            found = store.page(connection, Filter(["waiting"], user, "a"), after, limit, newest=newest)
            return [row.number for row in found]

        assert numbers(0, 10) == [1, 2, 4, 5, 6, 8]
        assert numbers(2, 3) == [4, 5, 6]
        assert numbers(0, 3, newest=True) == [8, 6, 5]
        assert numbers(6, 2, newest=True) == [5, 4]
        assert numbers(0, 10, user="b") == [2, 6]


@pytest.mark.sqlite
@pytest.mark.parametrize("whose", [{"user": "a"}, {"owner": "a"}, {"owner": "b"}])
def test_a_page_takes_no_more_steps_for_all_the_rows_that_it_leaves_out(folder, whose):
    with opened(StateDir(folder / "s")) as database, database.begin() as connection:
        fill(connection, [("b", "b")] * 2000 + [("a", "a")])
        steps = []
        connection.connection.driver_connection.set_progress_handler(lambda: steps.append(1), 1)
        assert store.page(connection, Filter(["waiting"], **whose), 0, 5)
        assert len(steps) < 1000


@pytest.mark.parametrize("proxy", [False, True])
@pytest.mark.parametrize("path", ["tickets?order=turn&limit=1", "line"])
async def test_a_key_that_names_someone_is_told_that_ones_total(serve, monkeypatch, proxy, path):
    monkeypatch.setattr(backlog, "_LONGEST_FRONT", 2)
    gateway = await serve(1, auth="keys")
    key = (await gateway.admin.add_key("app", proxy=proxy)).key
    counts = {"ann": 6, "bob": 9}
    for user, count in counts.items():
        for _ in range(count):
            await gateway.submit(key=key, user=user)
    await gateway.holds(waiting=4, running=1)
    for user, count in counts.items():
        page = await gateway.get(f"/api/v1/{path}", **{"X-Api-Key": key, "X-User": user})
        assert (await page.json())["total"] == count


async def test_a_proxy_key_is_shown_the_stored_requests_that_it_sent_for_others(serve, monkeypatch):
    monkeypatch.setattr(backlog, "_LONGEST_FRONT", 2)
    gateway = await serve(1, auth="keys")
    key, other = [(await gateway.admin.add_key(name, proxy=True)).key for name in ("app", "other")]
    for sender in [key] * 6 + [other] * 3:
        await gateway.submit(key=sender, user="ann")
    await gateway.holds(waiting=2, running=1)
    page = await (await gateway.get("/api/v1/tickets?order=turn", **{"X-Api-Key": key})).json()
    assert len(page["tickets"]) == page["total"] == 6


async def test_a_search_by_name_finds_ended_requests_behind_newer_ones(serve, engine, monkeypatch):
    monkeypatch.setattr(durable_listing, "_ROWS_A_READ", 2)
    gateway, engine.automatic = await serve(1), True
    for name in ("old-1", "old-2", "old-3", "new-1", "new-2", "new-3"):
        await gateway.result(await gateway.submit(headers={"X-Request-Id": name}))
    page = await gateway.admin.line(2, state="all", name="old-*")
    assert [ticket.name for ticket in page.tickets] == ["old-3", "old-2"]
