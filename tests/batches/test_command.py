"""`yourturn batch`, and the clients."""

import asyncio
import json

import pytest

from tests.batches.conftest import ids, jsonl, line
from tests.cli.conftest import yourturn  # noqa: F401
from tests.support.engine import COMPLETION
from tests.support.gateway import CHAT, chat
from yourturn import Client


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
