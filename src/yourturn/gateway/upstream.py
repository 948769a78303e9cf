"""HTTP to one backend. No other module knows which client library does it."""

import ssl
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import NamedTuple

import aiohttp
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from yourturn.config.backends import BackendSettings

_CONNECT_S = 5.0
_KEEP_ALIVE_S = 2.0  # vLLM, SGLang and llama.cpp close an idle connection at 5 s.
_MOST_FETCHED = 32 << 20


class UpstreamError(Exception):
    """The exchange failed, and the engine may have begun the request."""


class NotSent(UpstreamError):
    """No connection was made, so the engine cannot have begun it."""


class Silent(UpstreamError):
    """The engine sent nothing in time."""


class Fetched(NamedTuple):
    status: int
    headers: CIMultiDictProxy[str]
    body: bytes


class Reply:
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self.status = response.status
        self.headers = response.headers
        self.length = response.content_length
        encoded = response.headers.get("Content-Encoding", "identity") != "identity"
        self.readable_type = None if encoded else response.content_type
        self._content = response.content

    async def read(self) -> bytes:
        """Whatever has come, or nothing at the end. The engine is paused while we do not read."""
        try:
            return await self._content.readany()
        except (aiohttp.ClientError, OSError) as error:
            raise _translate(error) from error

    async def read_up_to(self, size: int) -> tuple[bytes, bool]:
        """The body, or its start if it is longer than `size`, and whether that is all of it."""
        body = bytearray()
        while len(body) <= size:
            if not (chunk := await self.read()):
                return bytes(body), True
            body += chunk
        return bytes(body), False


class Upstream:
    def __init__(self, settings: BackendSettings) -> None:
        self.settings = settings
        self._root = str(URL(settings.url)).rstrip("/")
        self._tls = ssl.create_default_context(cafile=settings.ca_file) if settings.ca_file else True
        self._sessions: dict[bool, aiohttp.ClientSession] = {}

    @asynccontextmanager
    async def send(
        self,
        method: str,
        target: str,
        headers: Iterable[tuple[str, str]] = (),
        body: bytes = b"",
        *,
        reuse: bool = True,
        silence_s: float | None = None,
    ) -> AsyncIterator[Reply]:
        """`target` is a path or a whole URL. Leaving early closes the connection, which stops the engine."""
        outgoing = CIMultiDict(headers)
        outgoing["Accept-Encoding"] = "identity"
        if self.settings.api_key:
            outgoing.popall("X-Api-Key", None)
            outgoing["Authorization"] = f"Bearer {self.settings.api_key}"
        timeout = aiohttp.ClientTimeout(
            sock_connect=_CONNECT_S, sock_read=silence_s or self.settings.read_timeout
        )
        try:
            response = await self._session(reuse).request(
                method,
                URL(self._root + target if target.startswith("/") else target, encoded=True),
                headers=outgoing,
                data=_in_pieces(body, outgoing),
                timeout=timeout,
                allow_redirects=False,
            )
        except (aiohttp.ClientError, OSError) as error:
            raise _translate(error) from error
        try:
            yield Reply(response)
        finally:
            response.close()  # A connection whose reply was read to the end is back in the pool already.

    async def fetch(
        self,
        method: str,
        target: str,
        headers: Iterable[tuple[str, str]] = (),
        body: bytes = b"",
        *,
        silence_s: float,
    ) -> Fetched:
        async with self.send(method, target, headers, body, silence_s=silence_s) as reply:
            content, whole = await reply.read_up_to(_MOST_FETCHED)
        if not whole:
            raise UpstreamError("its reply is too large")
        return Fetched(reply.status, reply.headers, content)

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()

    def _session(self, reuse: bool) -> aiohttp.ClientSession:
        if reuse not in self._sessions:
            connector = aiohttp.TCPConnector(
                limit=0,
                ssl=self._tls,
                force_close=not reuse,
                keepalive_timeout=_KEEP_ALIVE_S if reuse else None,
            )
            self._sessions[reuse] = aiohttp.ClientSession(
                connector=connector,
                auto_decompress=False,
                cookie_jar=aiohttp.DummyCookieJar(),
                skip_auto_headers=("Content-Type", "User-Agent"),
                read_bufsize=1 << 16,
            )
        return self._sessions[reuse]


def _in_pieces(
    body: bytes, headers: CIMultiDict[str], size: int = 1 << 18
) -> bytes | AsyncIterator[bytes] | None:
    """A large body goes a piece at a time, so that writing it holds up no other stream."""
    if len(body) <= size:
        return body or None
    headers["Content-Length"] = str(len(body))

    async def pieces() -> AsyncIterator[bytes]:
        for start in range(0, len(body), size):
            yield body[start : start + size]

    return pieces()


def _translate(error: Exception) -> UpstreamError:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return NotSent("its certificate is not trusted for this name; see ca_file")
    if isinstance(error, aiohttp.ClientConnectorError):
        refused = isinstance(error.os_error, ConnectionRefusedError)
        return NotSent(
            "connection refused" if refused else f"cannot connect: {error.strerror or 'no cause given'}"
        )
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return NotSent(f"no connection within {_CONNECT_S:.0f} s")
    if isinstance(error, TimeoutError):
        return Silent("it stayed silent for too long")
    if isinstance(error, aiohttp.ClientResponseError):
        return UpstreamError("its reply is not valid HTTP")
    return UpstreamError("it closed the connection")
