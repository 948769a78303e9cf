"""The stock clients against real engines: served, waiting, refused and cut off."""

import asyncio
import os
import subprocess

import httpx
import ollama as ollama_sdk
import openai
import pytest

from testbed import engines
from tests.real.callers import CALLERS, OLLAMA, openai_chat
from tests.support.gateway import chat

QUESTION = "What is the capital of France? Answer in one short sentence."
STORY = "Write a very long story about a lighthouse keeper and the sea."
ENDLESS = chat(STORY, model=engines.MODEL, stream=True, max_tokens=900, temperature=0)

pairs = pytest.mark.parametrize(
    ("name", "caller", "stream"),
    [
        pytest.param(
            name, caller, stream, id=f"{name}-{caller.ask.__name__}-{'stream' if stream else 'whole'}"
        )
        for name in ("llama", "ollama")
        for caller in CALLERS
        for stream in (True, False)
        if (name == "ollama" or not caller.only_ollama)
        and (stream or caller.ask.__name__ != "ollama_command")
    ],
)


def ask(caller, gateway, stream, headers=None):
    answer = caller.ask(f"{gateway.url}/u/asker", QUESTION, 12, stream, headers or {})
    return asyncio.create_task(asyncio.to_thread("".join, answer))


def assert_answered(caller, text):
    # The command cannot set a temperature, so its words vary.
    assert text.strip() if caller.ask.__name__ == "ollama_command" else "Paris" in text


@pairs
async def test_served_after_waiting_and_refused(serve, request, name, caller, stream):
    gateway = await serve(backends=[{"url": request.getfixturevalue(name).url, "concurrency": 1}])
    assert_answered(caller, await ask(caller, gateway, stream))
    await gateway.holds(waiting=0, running=0)
    usage = (await gateway.last_ticket()).usage
    assert usage.tokens_in > 10 and usage.tokens_out > 1 and not usage.estimated

    in_the_way = await gateway.post(ENDLESS)
    waiting = ask(caller, gateway, stream, {"X-Queue-Updates": "1"})
    await gateway.holds(waiting=1, running=1)
    gateway.write(requests={"max_waiting": 1})
    await gateway.admin.reload()
    with pytest.raises(caller.error, match="The line is full") as refused:
        await ask(caller, gateway, stream)
    assert getattr(refused.value, "status_code", 429) == 429
    in_the_way.close()
    assert_answered(caller, await waiting)


@pairs
async def test_cut_off(serve, stack, request, name, caller, stream):
    """The connection to the engine breaks once the engine has begun."""
    port = httpx.URL(request.getfixturevalue(name).url).port
    links = []

    async def pipe(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
            begun.set() if STORY.encode() in data else None
        writer.close()

    async def link(reader, writer):
        from_engine, to_engine = await asyncio.open_connection("127.0.0.1", port)
        links.extend((writer, to_engine))
        await asyncio.gather(pipe(reader, to_engine), pipe(from_engine, writer), return_exceptions=True)

    begun, cable = asyncio.Event(), await asyncio.start_server(link, "127.0.0.1", 0)
    stack.callback(cable.close)
    gateway = await serve(backends=[{"url": f"127.0.0.1:{cable.sockets[0].getsockname()[1]}"}])
    answer = caller.ask(gateway.url, STORY, 900, stream, {})
    if stream:
        await asyncio.to_thread(next, answer)
    rest = asyncio.create_task(asyncio.to_thread(list, answer))
    await begun.wait()
    for writer in links:
        writer.transport.abort()
    with pytest.raises(caller.error, match="The engine did not finish"):
        await rest


def test_llama_cpp_killed_mid_stream_and_started_again():
    port = engines.free_port()
    with engines.gateway("--backend", f"127.0.0.1:{port}") as gateway:
        with engines.llama(port=port) as engine:
            answer = openai_chat(gateway.url, STORY, 900, True, {})
            next(answer)
            engine.process.kill()
            with pytest.raises(openai.APIError, match="The engine did not finish"):
                list(answer)
        with engines.llama(port=port):
            assert "Paris" in "".join(openai_chat(gateway.url, QUESTION, 12, False, {}))


def test_embeddings_equal_the_engines_own():
    def embed(url):
        with openai.OpenAI(base_url=f"{url}/v1", api_key="unused") as sdk:
            return sdk.embeddings.create(model=engines.MODEL, input="one").data[0].embedding

    with (
        engines.llama("--embeddings", "--pooling", "mean") as engine,
        engines.gateway("--backend", engine.url) as gateway,
    ):
        assert embed(gateway.url) == pytest.approx(embed(engine.url), abs=1e-3)


def test_ollamas_read_only_calls_work_and_its_writes_do_not(ollama):
    with engines.gateway("--backend", ollama.url) as gateway:
        sdk = ollama_sdk.Client(gateway.url)
        assert [model.model for model in sdk.list().models] == ["smol:latest"]
        assert sdk.show("smol").details.family == "llama"
        assert sdk.generate("smol", QUESTION, options={"num_predict": 2}).response
        for verb in ("list", "ps"):
            assert b"smol" in subprocess.check_output(
                [OLLAMA, verb], env=os.environ | {"OLLAMA_HOST": gateway.url}
            )
        with pytest.raises(ollama_sdk.ResponseError, match="no route"):
            sdk.delete("smol")
