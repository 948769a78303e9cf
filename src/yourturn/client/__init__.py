"""Clients for a server's /api/v1."""

from typing import TYPE_CHECKING

from yourturn.client.synchronous import Client

if TYPE_CHECKING:
    from yourturn.client.asynchronous import AsyncClient

__all__ = ["AsyncClient", "Client"]


def __getattr__(name: str) -> object:
    if name != "AsyncClient":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from yourturn.client.asynchronous import AsyncClient  # Only now, since asyncio is slow to import.

    return AsyncClient
