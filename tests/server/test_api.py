import jsonschema
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.engine import token
from tests.support.gateway import chat, read_frames, refusal
from yourturn import Forecast, NotFound, Refused


async def test_status_tickets_and_forecast(serve, engine):
    gateway = await serve(1, users={"ann": {"team": "vision"}})
    assert await gateway.admin.forecast("m") == Forecast(1, 0, 0)
    for user in ("ann", "ann", "ann", "bob"):
        await gateway.queue(user=user)
    await (await engine.next()).answer()
    await gateway.holds(waiting=2, running=1)

    status = await (await gateway.get("/api/v1/status")).json()
    assert (status["waiting"], status["running"], status["gpus"]) == (2, 1, [])
    assert status["users"][0] == {
        "user": "ann",
        "waiting": 2,
        "running": 0,
        "tokens_in": 7,
        "tokens_out": 3,
        "boosts_left": None,
    }
    assert (
        status["backends"][0].items()
        >= {"url": engine.url, "state": "ready", "window": 1, "in_flight": 1}.items()
    )
    first, second, running = [ticket async for ticket in gateway.admin.tickets()]
    assert (first.position, second.position, running.position) == (1, 2, None)
    assert (second.kind, second.team, second.tier, second.reason.code) == (
        "request",
        "vision",
        "standard",
        "own_backlog",
    )
    assert (await (await gateway.get("/u/ann/api/v1/forecast?model=m")).json())["position"] == 3
    with pytest.raises(NotFound, match="Models: m"):
        await gateway.admin.forecast("nope")


async def test_the_list_is_paged(serve):
    gateway = await serve(1)
    for _ in range(250):
        gateway.post()
    await gateway.holds(waiting=249, running=1)
    assert [ticket.position async for ticket in gateway.admin.tickets(state="waiting")] == list(range(1, 250))
    assert len((await (await gateway.get("/api/v1/tickets?limit=7")).json())["tickets"]) == 7
    for query in ("limit=x", "after=-1", "state=nope"):
        assert (await gateway.get(f"/api/v1/tickets?{query}")).status == 400


async def test_cancel_ends_a_ticket_in_any_state(serve, engine):
    gateway = await serve(1)
    running, waiting = await gateway.queue(chat(stream=True)), await gateway.queue()
    seen = await engine.next()
    await seen.send(token())
    stream = await running
    first, second = [ticket.id async for ticket in gateway.admin.tickets()]
    assert (await gateway.admin.cancel(second)).state == "cancelled"
    assert await refusal(waiting) == (499, "cancelled")
    assert (await waiting).headers["X-Should-Retry"] == "false"
    await gateway.admin.cancel(first)
    await seen.closed.wait()
    assert (await read_frames(stream))[-1]["error"]["code"] == "cancelled"
    assert (await gateway.admin.cancel(first)).state == "cancelled"
    assert len(engine.seen) == 1


async def test_status_warns_when_all_traffic_looks_like_one_user(serve):
    gateway = await serve()
    for _ in range(5):
        await gateway.queue()
    assert any("one user" in warning for warning in (await gateway.admin.status()).warnings)
    await gateway.queue(user="other")
    assert not any("one user" in warning for warning in (await gateway.admin.status()).warnings)


async def test_metrics(serve, engine):
    gateway = await serve(1, requests={"max_waiting": 1})
    first = await gateway.queue(user="private-name")
    await gateway.queue()
    await gateway.post()
    await (await engine.next()).answer()
    await first
    text = await (await gateway.get("/metrics")).text()
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    expected = {
        ("yourturn_running",): 1,
        ("yourturn_backend_window", engine.url): 1,
        ("yourturn_tickets_total", "done"): 1,
        ("yourturn_refusals_total", "line_full"): 1,
        ("yourturn_tokens_total", "out"): 3,
        ("yourturn_wait_seconds_count", "standard"): 1,
    }
    assert samples.items() >= expected.items()
    assert all(name.startswith("yourturn_") for name, *_ in samples) and "private-name" not in text


async def test_replies_match_the_openapi_description(serve):
    gateway = await serve(1)
    await gateway.queue(), await gateway.queue()
    spec = await (await gateway.get("/api/v1/openapi.json")).json()
    for path in ("/api/v1/status", "/api/v1/forecast", "/api/v1/tickets", "/api/v1/keys"):
        response = await gateway.get(path)
        described = spec["paths"][path]["get"]["responses"]["200" if response.ok else "default"]
        schema = described["content"]["application/json"]["schema"] | {"components": spec["components"]}
        jsonschema.validate(await response.json(), schema)


async def test_a_reload_drops_no_ticket_and_a_bad_file_changes_nothing(serve, engine, new_engine):
    gateway = await serve(1)
    running, waiting = await gateway.queue(), await gateway.queue()
    on_old = await engine.next()
    gateway.write(requests={"polcy": "fifo"})
    with pytest.raises(Refused, match="Did you mean 'policy'"):
        await gateway.admin.reload()
    await gateway.holds(waiting=1, running=1)

    other = await new_engine()
    gateway.write(requests={"policy": "fifo"}, backends=[{"url": other.url}], listen="0.0.0.0:1")
    assert "restart" in (await gateway.admin.reload()).warnings[0]
    await (await other.next()).answer()
    await on_old.answer()
    assert ((await running).status, (await waiting).status) == (200, 200)
    status = await gateway.admin.status()
    assert (status.policy, status.auth, [backend.url for backend in status.backends]) == (
        "fifo",
        "open",
        [other.url],
    )
