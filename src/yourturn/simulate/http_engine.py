"""The simulated engine in real time, behind OpenAI's chat route. Its words are filler."""

import asyncio
import itertools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import msgspec
from aiohttp import web

from yourturn.simulate.engine import Engine, EngineSpec, Sequence

MODEL = "simulated"

_WORDS = ("This", " is", " a", " simulated", " engine,", " so", " these", " words", " mean", " nothing. ")
_BYTES_PER_TOKEN = 4


class _Message(msgspec.Struct):
    content: str


class _StreamOptions(msgspec.Struct):
    include_usage: bool = False


class _Chat(msgspec.Struct):
    messages: list[_Message]
    max_tokens: int = 20
    stream: bool = False
    stream_options: _StreamOptions | None = None


class _Service:
    def __init__(self, spec: EngineSpec) -> None:
        self._engine = Engine(spec)
        self._listeners: dict[Sequence, asyncio.Event] = {}
        self._work = asyncio.Event()

    async def keep_stepping(self) -> None:
        loop = asyncio.get_running_loop()
        while await self._work.wait():
            due = loop.time()
            while self._engine.busy:
                due += self._engine.begin_step()  # From the last deadline, so that late timers do not add up.
                await asyncio.sleep(due - loop.time())
                _, finished = self._engine.end_step()
                for sequence in (*self._engine.running, *finished):
                    self._listeners[sequence].set()
            self._work.clear()

    async def models(self, request: web.Request) -> web.Response:
        return web.json_response(
            {"object": "list", "data": [{"id": MODEL, "object": "model", "owned_by": "yourturn"}]}
        )

    async def metrics(self, request: web.Request) -> web.Response:
        load = self._engine.load()
        gauges = {
            "num_requests_waiting": load.waiting,
            "num_requests_running": load.running,
            "kv_cache_usage_perc": load.kv_usage,
        }
        return web.Response(text="".join(f"vllm:{name} {value}\n" for name, value in gauges.items()))

    async def chat(self, request: web.Request) -> web.StreamResponse:
        try:
            chat = msgspec.json.decode(await request.read(), type=_Chat)
            prompt_tokens = sum(len(message.content) for message in chat.messages) // _BYTES_PER_TOKEN
            sequence = Sequence(max(1, prompt_tokens), max(1, chat.max_tokens))
            self._engine.add(sequence)
        except ValueError as error:
            return web.json_response(
                {"error": {"message": str(error), "type": "invalid_request_error"}}, status=400
            )
        self._listeners[sequence] = asyncio.Event()
        self._work.set()
        try:
            if chat.stream:
                return await self._stream(
                    request, sequence, bool(chat.stream_options and chat.stream_options.include_usage)
                )
            message = {
                "role": "assistant",
                "content": "".join([word async for word in self._words(sequence)]),
            }
            choice = {"index": 0, "message": message, "finish_reason": "length"}
            return web.json_response(_reply("chat.completion", [choice]) | {"usage": _usage(sequence)})
        except ConnectionError:
            return web.Response(status=499)
        finally:
            self._engine.drop(sequence)
            del self._listeners[sequence]

    async def _stream(self, request: web.Request, sequence: Sequence, with_usage: bool) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        async for word in self._words(sequence):
            await response.write(_frame([{"index": 0, "delta": {"content": word}, "finish_reason": None}]))
        ending = _frame([{"index": 0, "delta": {}, "finish_reason": "length"}])
        await response.write_eof(
            ending + (_frame([], usage=_usage(sequence)) if with_usage else b"") + b"data: [DONE]\n\n"
        )
        return response

    async def _words(self, sequence: Sequence) -> AsyncIterator[str]:
        changed = self._listeners[sequence]
        for index, word in enumerate(itertools.islice(itertools.cycle(_WORDS), sequence.output_tokens)):
            while self._engine.generated(sequence) <= index:
                changed.clear()
                await changed.wait()
            yield word


def _reply(kind: str, choices: list[dict[str, Any]]) -> dict[str, Any]:
    return {"id": "simulated", "object": kind, "created": 0, "model": MODEL, "choices": choices}


def _frame(choices: list[dict[str, Any]], **more: object) -> bytes:
    return b"data: %b\n\n" % msgspec.json.encode(_reply("chat.completion.chunk", choices) | more)


def _usage(sequence: Sequence) -> dict[str, int]:
    return {
        "prompt_tokens": sequence.prompt_tokens,
        "completion_tokens": sequence.output_tokens,
        "total_tokens": sequence.size,
    }


@asynccontextmanager
async def simulated_engine(spec: EngineSpec, *, gauge: bool = False) -> AsyncIterator[str]:
    """Serve on a free loopback port, and give its URL. With `gauge`, it has /metrics under vLLM's names."""
    service = _Service(spec)
    app = web.Application()
    app.router.add_get("/v1/models", service.models)
    app.router.add_post("/v1/chat/completions", service.chat)
    if gauge:
        app.router.add_get("/metrics", service.metrics)
    runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    stepping = asyncio.create_task(service.keep_stepping())
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
        stepping.cancel()
