"""Clients for a server's /api/v1."""

from yourturn.client.asynchronous import AsyncClient
from yourturn.client.synchronous import Client

__all__ = ["AsyncClient", "Client"]
