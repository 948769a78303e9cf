"""Blocking HTTP from the standard library, since importing httpx takes longer than all of `yourturn ls`.

It follows no redirect and uses no proxy, so a key or an environment goes only where it was sent.
"""

import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import quote, urlsplit

from yourturn.client.calls import Call
from yourturn.client.locate import Endpoint

if TYPE_CHECKING:
    import ssl

T = TypeVar("T")

_PIECE = 1 << 16


class Wire:
    """Each call has a connection of its own, so threads can share it."""

    def __init__(self, endpoint: Endpoint, timeout_s: float) -> None:
        self.endpoint, self._timeout_s = endpoint, timeout_s

    def make(self, call: Call[T]) -> T:
        with self._send(call) as response:
            return self._result(call, response)

    def stream(self, call: Call[bytes]) -> Iterator[bytes]:
        with self._send(call) as response:
            if response.status not in (200, 206):
                self._result(call, response)
            while piece := response.read1(_PIECE):
                yield piece

    def _result(self, call: Call[T], response: HTTPResponse) -> T:
        retry_after = response.headers.get("Retry-After", "")
        return call.result(self.endpoint, response.status, retry_after, response.read())

    @contextmanager
    def _send(self, call: Call[T]) -> Iterator[HTTPResponse]:
        endpoint, content, doubt = self.endpoint.current(), call.pieces() or call.content(), ""
        url = urlsplit(call.url(endpoint))
        target = quote(url.path, safe="/%") + f"?{url.query}" * bool(url.query)
        try:
            with closing(HTTPConnection(url.netloc)) as connection:
                connection.sock = self._connect(endpoint)
                connection.sock.settimeout(call.read_timeout_s(self._timeout_s))
                doubt = call.doubt
                with suppress(BrokenPipeError):  # A refusal may come before all has been sent.
                    connection.request(call.method, target, content, call.headers(endpoint))
                with connection.getresponse() as response:
                    yield response
        except (OSError, HTTPException, UnicodeError) as error:
            raise endpoint.unreachable(error, doubt) from error

    def _connect(self, endpoint: Endpoint) -> socket.socket:
        if endpoint.socket:
            with socket.socket(socket.AF_UNIX) as local:
                local.connect(endpoint.socket)
                endpoint.check_peer(local)
                return local.dup()
        url = urlsplit(endpoint.url)
        secure = url.scheme == "https"
        connection = socket.create_connection(
            (url.hostname, url.port or (443 if secure else 80)), self._timeout_s
        )
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return _trust().wrap_socket(connection, server_hostname=url.hostname) if secure else connection


@cache
def _trust() -> "ssl.SSLContext":
    """The same authorities as for `AsyncClient`."""
    import httpx

    return httpx.create_ssl_context()
