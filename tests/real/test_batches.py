"""The stock `openai` client runs batches on real llama.cpp."""

from testbed import engines
from tests.batches.conftest import ids, line, stock  # noqa: F401
from tests.support.gateway import chat


def asking(text, tokens, custom_id, **more):
    return line(custom_id, chat(text, model=engines.MODEL, max_tokens=tokens, temperature=0, **more))


async def test_one_batch_completes_and_another_is_cancelled(serve, llama, stock):  # noqa: F811
    gateway = await serve(backends=[{"url": llama.url}])
    client = stock(gateway)
    good = [asking("What is the capital of France? Answer in one short sentence.", 12, n) for n in "abc"]
    first = await client.start("\n".join([*good, asking("word " * 20_000, 1, "long")]).encode())
    first = await client.ended(first)
    assert (first.status, first.request_counts.completed, first.request_counts.failed) == ("completed", 3, 1)
    bodies = [found["response"]["body"] for found in await client.lines(first.output_file_id)]
    assert ["Paris" in body["choices"][0]["message"]["content"] for body in bodies] == [True] * 3
    assert first.usage.total_tokens == sum(body["usage"]["total_tokens"] for body in bodies)
    (refused,) = await client.lines(first.error_file_id)
    assert (refused["custom_id"], refused["response"]["status_code"]) == ("long", 400)

    names = [f"s{number}" for number in range(30)]
    stories = [asking("Write a story.", 2 if name == "s0" else 400, name, ignore_eos=True) for name in names]
    second = await client.start("\n".join(stories).encode())
    while not (await client.batches.retrieve(second.id, extra_query={"wait": 1})).request_counts.completed:
        pass
    assert (await client.batches.cancel(second.id)).status == "cancelling"
    second = await client.ended(second)
    output, errors = await client.lines(second.output_file_id), await client.lines(second.error_file_id)
    assert (second.status, ids(output)[0], sorted(ids(output + errors))) == ("cancelled", "s0", sorted(names))
    assert {found["error"]["code"] for found in errors} == {"batch_cancelled"}
    assert [batch.id async for batch in client.batches.list(limit=1)] == [second.id, first.id]
