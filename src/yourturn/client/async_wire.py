"""`Wire`, for asyncio."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import httpx

from yourturn.client.calls import Call
from yourturn.client.locate import Endpoint

T = TypeVar("T")


class AsyncWire:
    def __init__(self, endpoint: Endpoint, timeout_s: float) -> None:
        self.endpoint, self._timeout_s = endpoint, timeout_s
        transport = httpx.AsyncHTTPTransport(
            uds=endpoint.socket,
            verify=endpoint.url.startswith("https"),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),  # Each wait holds one.
        )
        self._http = httpx.AsyncClient(transport=transport, trust_env=False)

    async def make(self, call: Call[T]) -> T:
        async with self._send(call) as response:
            return await self._result(call, response)

    async def stream(self, call: Call[bytes]) -> AsyncIterator[bytes]:
        async with self._send(call) as response:
            if response.status_code not in (200, 206):
                await self._result(call, response)
            async for piece in response.aiter_bytes():
                yield piece

    async def close(self) -> None:
        await self._http.aclose()

    async def _result(self, call: Call[T], response: httpx.Response) -> T:
        retry_after = response.headers.get("Retry-After", "")
        return call.result(self.endpoint, response.status_code, retry_after, await response.aread())

    @asynccontextmanager
    async def _send(self, call: Call[T]) -> AsyncIterator[httpx.Response]:
        endpoint = self.endpoint.current()
        try:
            async with self._http.stream(
                call.method,
                call.url(endpoint),
                headers=call.headers(endpoint),
                content=_in_a_thread(pieces) if (pieces := call.pieces()) else call.content(),
                timeout=httpx.Timeout(self._timeout_s, read=call.read_timeout_s(self._timeout_s)),
                extensions={"trace": self._check_peer} if endpoint.socket else None,
            ) as response:
                yield response
        except httpx.TransportError as error:
            unsent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            raise endpoint.unreachable(error, "" if unsent else call.doubt) from error

    async def _check_peer(self, event: str, details: dict[str, Any]) -> None:
        if event == "connection.connect_unix_socket.complete":
            self.endpoint.check_peer(details["return_value"].get_extra_info("socket"))


async def _in_a_thread(pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
    while piece := await asyncio.to_thread(next, pieces, b""):
        yield piece
