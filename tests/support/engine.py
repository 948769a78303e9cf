"""A mock engine on a real socket. A test takes each request as it arrives and answers it by hand."""

import asyncio
import json
from pathlib import Path

from aiohttp import web

CAPTURES = Path(__file__).parent.parent / "captures"
SSE = "text/event-stream"
COMPLETION = {
    "choices": [{"index": 0, "message": {"role": "assistant", "content": "Paris"}, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 7, "completion_tokens": 3},
}
DONE = b"data: [DONE]\n\n"


def capture(name):
    """The status, content type and body of a recorded reply."""
    head, _, body = (CAPTURES / f"{name}.http").read_bytes().partition(b"\r\n\r\n")
    first, *lines = head.decode().splitlines()
    headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    return int(first.split()[1]), headers.get("content-type", "text/plain"), body


def frame(data, event=None):
    return (f"event: {event}\n" if event else "").encode() + b"data: %b\n\n" % json.dumps(data).encode()


def token(text="a", finish=None):
    return frame({"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": finish}]})


class Seen:
    """One request that has reached the engine."""

    def __init__(self, request, body):
        self.request, self.body = request, body
        self.headers = request.headers
        self.response = web.StreamResponse()
        self.finished, self.closed = asyncio.Event(), asyncio.Event()

    @property
    def json(self):
        return json.loads(self.body)

    async def send(self, data, content_type=SSE, status=200, headers=None):
        if not self.response.prepared:
            self.response.set_status(status)
            self.response.headers.update({"Content-Type": content_type, **(headers or {})})
            await self.response.prepare(self.request)
        await self.response.write(data)

    async def end(self, data=b"", content_type=SSE, status=200, headers=None):
        await self.send(data, content_type, status, headers)
        self.finished.set()

    async def reply(self, document=COMPLETION, status=200):
        await self.end(json.dumps(document).encode(), "application/json", status)

    async def answer(self):
        """A good answer of the kind that was asked for."""
        await (
            self.end(token("Paris", "stop") + DONE)
            if b'"stream":true' in self.body.replace(b" ", b"")
            else self.reply()
        )

    def die(self):
        self.request.transport.abort()


class Engine:
    def __init__(self, models=("m",), owner="test"):
        self.pages = {}  # Path: a JSON document, a recorded reply, or an async function.
        if models:
            self.pages["/v1/models"] = {
                "object": "list",
                "data": [{"id": m, "owned_by": owner} for m in models],
            }
        self.asked = []  # Paths, of everything that was not work.
        self.seen = []
        self.automatic = False
        self.running = self.peak = 0
        self.port = 0
        self._arrivals = asyncio.Queue()

    async def start(self, tls=None):
        app = web.Application(client_max_size=1 << 30)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, ssl_context=tls).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.port}"
        return self

    async def stop(self):
        if self._runner.server:
            await self._runner.cleanup()

    async def next(self):
        return await asyncio.wait_for(self._arrivals.get(), 20)

    async def _handle(self, request):
        if request.method == "GET" or request.path in self.pages:
            self.asked.append(request.path)
            return await self._page(request)
        seen = Seen(request, await request.read())
        self.seen.append(seen)
        self.running += 1
        self.peak = max(self.peak, self.running)
        try:
            if self.automatic:
                await seen.answer()
            else:
                self._arrivals.put_nowait(seen)
            await seen.finished.wait()
            return seen.response
        except ConnectionResetError:  # The caller hung up, and aiohttp has yet to cancel this handler.
            return seen.response
        finally:
            self.running -= 1
            seen.closed.set()

    async def _page(self, request):
        page = self.pages.get(request.path, (404, "text/plain", b"not found"))
        if callable(page):
            page = await page()
        if isinstance(page, tuple):
            return web.Response(status=page[0], headers={"Content-Type": page[1]}, body=page[2])
        return web.json_response(page)
