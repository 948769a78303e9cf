"""Chromium, and a server with a mock engine and fake cards for it to look at."""

import asyncio
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import aiohttp
from filelock import FileLock

from tests.support.gateway import CHAT, chat

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def chromium():
    """The one on PATH. Root on a new Debian machine gets Debian's."""
    with FileLock(Path(tempfile.gettempdir()) / f"yourturn-chromium-{os.geteuid()}.lock"):  # Across workers.
        if not _on_path() and os.geteuid() == 0 and shutil.which("apt-get"):
            apt = ["apt-get", "-qq", "-o", "DPkg::Lock::Timeout=120"]
            subprocess.run([*apt, "update"], check=True)
            subprocess.run([*apt, "install", "--no-install-recommends", "chromium"], check=True)
    assert _on_path(), "The dashboard's tests need Chromium or Chrome on PATH."
    return _on_path()


def _on_path():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


class Visit:
    """One browser tab on a lab's server. `errors` has its console errors and `calls` all that it fetched."""

    def __init__(self, page, lab, engine, stack):
        self.page, self.lab, self.engine, self._stack = page, lab, engine, stack
        self.errors, self.calls = [], []
        self._http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        stack.push_async_callback(self._http.close)
        page.set_default_timeout(20_000)
        page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("request", lambda request: self.calls.append(request.url))

    async def open(self, fragment="", prefix=""):
        await self.page.goto(f"{self.lab.url}{prefix}/#/{fragment}")

    async def follow_link(self):
        """Signs in as the server's own user, an admin."""
        link = (await self.lab.http.post("/links")).json()
        await self.page.goto(link["url"])
        await self.button("Sign out").wait_for()
        return link

    async def ask(self, user, key=None):
        """Returns the id of a durable request."""
        who = {"Authorization": f"Bearer {key}"} if key else {"X-User": user}
        headers = who | {"Prefer": "respond-async", "X-Queue-Tier": "standard"}
        response = await self._http.post(self.lab.url + CHAT, json=chat(), headers=headers)
        return (await response.json())["id"]

    def stream(self, user, name="chat"):
        """Sends a live request in the background."""
        headers = {"X-User": user, "X-Request-Id": name}
        call = self._http.post(self.lab.url + CHAT, json=chat(stream=True), headers=headers)
        self._stack.callback(asyncio.ensure_future(call).cancel)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def card(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def forgive(self, text):
        """The browser itself reports each call that fails, also one that a test has made fail."""
        self.errors[:] = [error for error in self.errors if text not in error]
