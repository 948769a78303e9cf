"""Live traffic takes capacity back from durable batch work."""

import json

import pytest

from tests.support.engine import COMPLETION, capture
from tests.support.gateway import chat
from tests.support.scheduler import Bench, tiers
from yourturn.core.rules import Limits, UserRules
from yourturn.core.ticket import Ticket, Work
from yourturn.gateway.durable.gather import gather
from yourturn.types.tickets import State

BATCH = {"X-Queue-Tier": "batch"}


def durable(bench, user="night", tier="batch"):
    ticket = Ticket("", user, Work("m", text_bytes=40), asked_tier=tier, durable=True, deadline_at=1e6)
    bench.scheduler.submit(ticket, bench.now)
    bench.advance(1)
    return ticket


def give_up(bench):
    recalled = [ticket for ticket in bench.running if ticket.recalled]
    for ticket in recalled:
        bench.scheduler.give_up(ticket, bench.now)
    bench.advance()
    return recalled


def test_one_request_is_aborted_for_each_that_waits_the_newest_first():
    bench = Bench(4)
    batch = [durable(bench) for _ in range(4)]
    live = [bench.submit(), bench.submit()]
    assert give_up(bench) == batch[2:]
    bench.advance(10)
    assert (bench.running, give_up(bench)) == (batch[:2] + live, [])


def test_a_request_is_aborted_only_so_often():
    bench = Bench(1, max_aborts=2)
    batch = durable(bench)
    for _ in range(2):
        bench.submit()
        assert give_up(bench) == [batch]
        bench.finish()
    live = bench.submit()
    assert (give_up(bench), live.state, batch.attempts) == ([], State.WAITING, 3)


@pytest.mark.parametrize(
    "rules",
    [{"defaults": UserRules(max_running=1)}, {"tiers": tiers(batch={"reserve": 0.5})}],
    ids=["it could not start anyway", "the batch tier keeps its reserve"],
)
def test_nothing_is_aborted_when(rules):
    bench = Bench(2, **rules)
    durable(bench), bench.submit(), bench.submit()
    bench.advance(10)
    assert give_up(bench) == []


def test_only_durable_batch_work_is_aborted_and_only_for_a_higher_tier():
    bench = Bench(2, defaults=UserRules(max_tier="interactive"))
    bench.submit(tier="batch"), durable(bench, tier="standard"), bench.submit(tier="interactive")
    assert give_up(bench) == []
    bench = Bench(1, tiers=tiers(batch={"promote_after_s": 1}))
    durable(bench), (promoted := bench.submit(tier="batch"))
    bench.advance(5)
    assert (promoted.standing, give_up(bench)) == ("standard", [])


def test_a_stream_that_waits_inside_the_engine_also_takes_capacity_back():
    bench = Bench(None)
    batch, live = durable(bench), bench.submit(streams=True)
    assert (live.state, give_up(bench)) == (State.RUNNING, [])
    bench.advance(0.5)
    assert give_up(bench) == [batch]


async def test_an_aborted_request_runs_again_and_is_charged_once(serve, engine):
    gateway = await serve(1)
    ticket = await gateway.submit(chat("batch"), user="night", headers=BATCH)
    aborted = await engine.next()
    live = gateway.post(chat("live"))
    await aborted.closed.wait()
    for text in ("live", "batch"):
        seen = await engine.next()
        assert seen.json == chat(text)
        await seen.reply()
    assert ((await live).status, await (await gateway.result(ticket)).json()) == (200, COMPLETION)
    assert gateway.scheduler.ledger.users["night"].tokens_out == 3
    assert "yourturn_aborts_total 1" in await (await gateway.get("/metrics")).text()


async def test_llama_cpp_is_asked_for_a_stream_which_it_can_abort(serve, new_engine):
    engine = await new_engine(owner="llamacpp")
    gateway = await serve(backends=[{"url": engine.url}])
    ticket = await gateway.submit(headers=BATCH)
    seen = await engine.next()
    assert seen.json["stream"] is True
    await seen.end(capture("llama/chat_stream_usage")[2])
    reply = await gateway.result(ticket)
    gathered, plain = await reply.json(), json.loads(capture("llama/chat")[2])
    assert (gathered.keys(), gathered["object"]) == (plain.keys(), plain["object"])
    assert gathered["choices"][0].keys() == plain["choices"][0].keys()
    assert gathered["choices"][0]["message"]["content"]
    await gateway.submit(chat(tools=[{}]), headers=BATCH)
    assert "stream" not in (await engine.next()).json


def test_gathering_joins_text_and_keeps_an_errors_status():
    frames = b'data: {"choices":[{"text":"a","index":0}]}\n\ndata: {"choices":[{"text":"b","index":0}]}\n\n'
    assert gather(frames) == (200, b'{"choices":[{"text":"ab","index":0}]}')
    assert gather(frames + b'data: {"error":{"code":400}}\n\n') == (400, b'{"error":{"code":400}}')


@pytest.mark.parametrize("live_user", ["night", "mate"])
def test_batch_work_that_holds_a_limit_gives_way_to_its_own_user_or_team(live_user):
    users = {name: UserRules(team="t") for name in ("night", "mate")}
    bench = Bench(4, users=users, teams={"t": Limits(max_running=1)})
    own, other = durable(bench), durable(bench, "other")
    live = bench.submit(user=live_user)
    assert (give_up(bench), bench.running) == ([own], [other, live])


def test_an_aborted_request_loses_its_promotion():
    bench = Bench(1, tiers=tiers(batch={"promote_after_s": 10}))
    bench.submit(), (batch := durable(bench))
    bench.advance(10)
    bench.finish()
    assert (bench.running, batch.standing) == ([batch], "standard")
    live = bench.submit()
    assert (give_up(bench), bench.running, batch.standing) == ([batch], [live], "batch")
