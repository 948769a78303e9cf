import pytest

from tests.engines.test_server import ask, backend
from tests.support.gateway import chat
from tests.support.metrics import scrape
from yourturn.gpus.devices import Device, Reading


async def test_whatever_callers_send_the_series_are_those_of_the_start(serve, engine):
    engine.automatic = True
    gateway = await serve(4)
    before = await scrape(gateway)
    for n in range(5):
        name = f'x{n}"\\'
        await gateway.post(chat(user=name), user=name, headers={"X-Request-Id": f"id{n}"})
        await gateway.post(chat(model=name))
        await gateway.post(headers={"X-Queue-Tier": name})
        await gateway.post(path=f"/v1/{name}")
        await gateway.post(data=name)
        await gateway.result(await gateway.submit(chat(service_tier=name), user=name), **{"X-User": name})
    after = await scrape(gateway)
    assert after.keys() == before.keys()
    assert after["tickets_total", "done"] == 10 and after["refusals_total", "unknown_model"] == 5


@pytest.mark.parametrize("up", [True, False], ids=["a backend that takes any name", "no backend up"])
async def test_models_that_nobody_has_listed_share_one_series(serve, new_engine, up):
    engine = await new_engine(models=())
    if not up:
        await engine.stop()
    gateway = await serve(backends=[{"url": engine.url, "concurrency": 1}])
    before = await scrape(gateway)
    for n in range(3):
        await gateway.queue(chat(model=f"live-{n}"))
    for _ in range(30):  # More than are brought to the line.
        await gateway.submit(chat(model="stored"))
    after = await scrape(gateway)
    assert after.keys() == before.keys()
    assert (after["backlog_seconds", "", "standard"], after["line_backends", ""]) == (33, up)
    assert after["waiting",] < 30


async def test_latency_and_missed_deadlines_and_the_tiers_of_a_reload(serve, engine):
    gateway = await serve(1)
    first = await gateway.queue()
    await gateway.post(headers={"X-Queue-Max-Wait": "10ms"})
    await (await engine.next()).answer()
    await first
    await gateway.holds(waiting=0, running=0)
    gateway.write(tiers={"gold": {}, "standard": {}})
    gateway.server.reload()
    now = await scrape(gateway)
    assert now["deadlines_missed_total", "standard"] == now["latency_seconds_count", "standard"] == 1
    assert now["latency_seconds_sum", "standard"] >= 0.01 and now["deadlines_missed_total", "gold"] == 0


async def test_a_preemption_counts_when_it_happens(new_lab):
    lab = await new_lab(backends=[backend()], jobs={"min_run": 0})
    await lab.block(preemptible=True)
    await ask(lab)
    now = await scrape(lab)
    assert now["preemptions_total",] == now["engine_replicas", "m", "ready"] == now["jobs", "waiting"] == 1


async def test_an_engine_that_will_not_start_counts_as_failing(new_lab):
    lab = await new_lab(backends=[backend(command="false")])
    assert (await scrape(lab))["engine_failures_total", "m"] == 0
    await ask(lab)
    assert (await scrape(lab))["engine_failures_total", "m"] >= 1


async def test_a_card_of_unknown_activity_is_neither_active_nor_idle(new_lab, monkeypatch):
    lab = await new_lab(gpus=4)
    await lab.block(gpus=4)
    cards = [
        Device(id=f"GPU-fake-{n}", index=str(n), type="fake", utilization=use, memory_used_mib=used)
        for n, (use, used) in enumerate([(90, 9000), (0, 9000), (100, 0), (None, None)])
    ]
    monkeypatch.setattr("yourturn.jobs.cards.watch.fake_reading", lambda _: Reading(tuple(cards)))
    await lab.jobs.cards.look()
    now = await scrape(lab)
    assert (now["gpus_allocated",], now["gpus_active",], now["gpus_idle",]) == (4, 1, 2)
