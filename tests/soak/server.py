"""The server's process, its settings file and its log, and calls that outlast its death."""

import asyncio
import json
import signal
import sys
from collections import deque
from pathlib import Path

import aiohttp
import psutil

from testbed.engines import free_port
from tests.real.witnessed import READY
from tests.soak.launcher import Panel

CARDS = 4
PATIENCE_S = 120
_LAUNCHER = Path(__file__).with_name("launcher.py")


class Server:
    def __init__(self, folder, state, journal):
        self.port, self.kills, self.up = free_port(), 0, asyncio.Event()
        self.panel, self.last_words = Panel.at(folder / "panel"), deque(maxlen=60)
        self._folder, self._state, self._journal = folder, state, journal
        self._ended = set()
        self._process = None
        timeout = aiohttp.ClientTimeout(total=PATIENCE_S)
        self.http = aiohttp.ClientSession(
            f"http://127.0.0.1:{self.port}", connector=aiohttp.TCPConnector(limit=0), timeout=timeout
        )
        self.few = aiohttp.ClientSession(  # Like a proxy in front, whose few connections last.
            f"http://127.0.0.1:{self.port}", connector=aiohttp.TCPConnector(limit=8), timeout=timeout
        )
        self.admin = aiohttp.ClientSession(
            "http://localhost",
            connector=aiohttp.UnixConnector(str(state.socket), force_close=True),
            timeout=timeout,
        )

    def configure(self, settings):
        (draft := self._folder / "draft").write_text(
            settings if isinstance(settings, str) else json.dumps(settings)
        )
        draft.replace(self._folder / "a.yaml")

    async def start(self):
        flags = ("--listen", f"127.0.0.1:{self.port}", "--fake-gpus", CARDS, "--state-dir", self._state.path)
        command = (_LAUNCHER, self._folder / "panel", "serve", *flags, "--config", self._folder / "a.yaml")
        self._process = await asyncio.create_subprocess_exec(
            sys.executable, "-P", *map(str, command), stdout=-1, stderr=asyncio.subprocess.STDOUT
        )
        self.process = psutil.Process(self._process.pid)
        self._reading = asyncio.create_task(self._read_log())
        ready = asyncio.create_task(self.up.wait())
        await asyncio.wait([ready, self._reading], timeout=PATIENCE_S, return_when=asyncio.FIRST_COMPLETED)
        ready.cancel()
        assert self.up.is_set(), "The server did not start:\n" + "".join(self.last_words)

    async def end(self, how):
        if self._process and self._process.returncode is None:
            self.up.clear()
            self.kills += 1
            self._process.send_signal(how)
            await self._reading
            code = await self._process.wait()
            self._journal.expect(code == (-how if how == signal.SIGKILL else 0), f"{how.name} gave {code}")

    async def hang_up(self):
        await self.http.close()
        await self.few.close()

    async def close(self):
        await self.hang_up()
        await self.admin.close()
        await self.end(signal.SIGKILL)

    def alive_since(self):
        """Returns a function that says whether one process has served from now until it is called."""
        kills, was_up = self.kills, self.up.is_set()
        return lambda: was_up and kills == self.kills

    async def call(self, method, path, *, admin=False, **arguments):
        """Until a server has answered it whole. Returns the reply, its body, and whether it was repeated."""
        repeated = False
        while True:
            await self.up.wait()
            alive = self.alive_since()
            try:
                async with (self.admin if admin else self.http).request(method, path, **arguments) as reply:
                    return reply, await reply.read(), repeated
            except aiohttp.ClientError as error:
                assert not alive(), f"{method} {path} was cut off by a living server: {error!r}"
                repeated = True

    async def json(self, method, path, **arguments):
        reply, body, _ = await self.call(method, path, **arguments)
        assert reply.ok, f"{method} {path} got {reply.status} {body[:300]}"
        return json.loads(body)

    async def delete(self, path, **arguments):
        reply, body, repeated = await self.call("DELETE", path, **arguments)
        assert reply.ok or (repeated and reply.status == 404), f"DELETE {path} got {body[:300]}"

    async def _read_log(self):
        with (self._folder / "server.log").open("a") as kept:
            async for raw in self._process.stdout:
                line = raw.decode(errors="replace")
                if line.startswith("{") and line.endswith("}\n"):
                    ended = json.loads(line)
                    # A job's end is logged before it is saved, so the next server may log it again.
                    ticket = ended["ref"] + (f" in {self.process.pid}" if ended["kind"] == "job" else "")
                    self._journal.expect(ticket not in self._ended, f"{ticket} ended twice")
                    self._ended.add(ticket)
                    continue
                self.last_words.append(line)
                print(line, end="", file=kept, flush=True)
                self._journal.expect("Traceback" not in line, "the server logged a traceback")
                if READY in line:
                    self.up.set()
        self._journal.expect(not self.up.is_set(), "the server died by itself")
