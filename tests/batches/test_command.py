"""`yourturn batch`, and the clients."""

import asyncio
import json

import pytest

from tests.batches.conftest import ids, jsonl, line
from tests.cli.conftest import yourturn  # noqa: F401
from tests.support.engine import COMPLETION
from tests.support.gateway import CHAT, chat
from yourturn import Client
from yourturn.types.errors import ConfigError


@pytest.fixture
def batch(yourturn, folder, monkeypatch):  # noqa: F811
    monkeypatch.chdir(folder)
    return lambda words: asyncio.to_thread(yourturn, f"batch {words}")


async def test_running_it_again_goes_on_with_the_batch_and_its_download(serve, engine, batch, folder, stack):
    gateway, output = await serve(), folder / "in.out.jsonl"
    (folder / "in.jsonl").write_bytes(jsonl(2))
    batch_id = (await batch("in.jsonl --detach")).out.strip()
    engine.automatic = True
    await gateway.restart(stack)
    file_id = (await gateway.admin.wait_batch(batch_id)).output_file_id
    whole = b"".join([piece async for piece in gateway.admin.download(file_id)])
    (folder / f"in.out.jsonl.{file_id[-8:]}.part").write_bytes(b"#" * 9)
    assert (await batch("in.jsonl"))[:2] == (0, "Completed: 2 of 2 done, in in.out.jsonl.\n")
    assert output.read_bytes() == b"#" * 9 + whole[9:]
    assert [found["id"] for found in json.loads((await batch("--list --json")).out)] == [batch_id]

    (folder / "in.jsonl").write_bytes(jsonl(1))
    assert "--again" in (await batch("in.jsonl")).err
    assert json.loads((await batch("in.jsonl --again --json")).out)["request_counts"]["completed"] == 1
    assert ids([json.loads(output.read_text())]) == ["r0"]


async def test_exit_codes(serve, engine, batch, folder):
    await serve()
    assert (await batch("in.jsonl"))[::2] == (
        2,
        "yourturn: Cannot use in.jsonl: No such file or directory.\n",
    )
    (folder / "in.jsonl").write_text(f"{line('a')}\n{line('a')}")
    assert (bad := await batch("in.jsonl")).code == 2 and "in.jsonl:2: The custom_id 'a'" in bad.err
    (folder / "in.jsonl").write_text(line("a"))
    await batch("in.jsonl --detach")
    await (await engine.next()).reply({"error": "no"}, 400)
    assert (await batch("in.jsonl"))[:2] == (3, "Completed: 0 of 1 done; 1 failed, in in.errors.jsonl.\n")
    await batch(f"--cancel {(await batch('in.jsonl --detach --again')).out}")
    assert (await batch("in.jsonl")).code == 125


async def test_the_clients_submit_a_request_and_a_file(serve, engine, folder):
    gateway, engine.automatic = await serve(), True
    client, path = gateway.admin, folder / 'é "a".jsonl'
    ticket = await client.submit_request(CHAT, chat(), tier="batch", idempotency_key="k")
    result = await asyncio.to_thread(Client(gateway.url).result, ticket.id)
    assert (ticket.tier, result.status, result.json()) == ("batch", 200, COMPLETION)
    assert await client.result(ticket.id) == result
    path.write_bytes(jsonl(1))
    file = await client.upload(path)
    assert (file.filename, [found async for found in client.files()]) == (path.name, [file])
    assert (await client.wait_batch((await client.create_batch(file.id)).id)).endpoint == CHAT


@pytest.mark.parametrize("most_waiting", [1000, 1], ids=["its lines are queued", "they are in the file"])
async def test_a_batch_whose_results_fill_the_quota_says_so_and_its_advice_works(
    serve, engine, batch, folder, most_waiting
):
    gateway = await serve(1, durable={"quota": "200K", "max_waiting": most_waiting})
    (folder / "in.jsonl").write_bytes(jsonl(80))
    batch_id = (await batch("in.jsonl --detach")).out.strip()
    await (await engine.next()).reply(COMPLETION | {"note": "x" * 300_000})
    engine.automatic = True
    async with asyncio.timeout(20):
        while not (found := await gateway.admin.batch(batch_id)).paused:
            pass
    assert f"--cancel {batch_id}" in found.waiting.reason.message and found.waiting.eta_s is None
    assert "paused" in (listed := await batch("--list")).out and "durable.quota" in listed.err
    assert "has not ended" in (await batch(f"--delete {batch_id}")).err
    await batch(f"--cancel {batch_id}")
    assert (await batch("in.jsonl")).code == 125
    assert len((folder / "in.out.jsonl").read_text().splitlines()) == found.request_counts.completed
    assert [(await batch(f"--delete {batch_id}")).code for _ in "12"] == [0, 0]
    await gateway.server.batches.sweep()
    assert gateway.server.durable.quota.used == {}


async def test_a_file_that_is_turned_away_is_told_why_and_leaves_nothing_stored(serve, batch, folder):
    gateway = await serve(durable={"quota": "1M"})
    for words in (".", "settings.yaml -o ."):
        assert "not a regular file" in (await batch(words)).err
    for size, cause in ((0, "in.jsonl is empty"), (2 << 20, "with the 0 B that"), (600_000, "durable.quota")):
        (folder / "in.jsonl").write_bytes(b"x" * size)
        assert (refused := await batch("in.jsonl")).code == 2 and cause in refused.err
        await gateway.server.batches.sweep()
    assert gateway.server.durable.quota.used == {}


async def test_the_clients_say_why_a_batch_has_nothing_to_download(serve, folder):
    client = (await serve()).admin
    (folder / "in.jsonl").write_bytes(jsonl(1))
    found = await client.create_batch((await client.upload(folder / "in.jsonl")).id)
    with pytest.raises(TimeoutError, match=f"Batch {found.id}"):
        await client.wait_batch(found.id, timeout=0)
    with pytest.raises(ConfigError, match="only if it ended"):
        await anext(client.download(found.output_file_id))
