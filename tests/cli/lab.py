"""A real server with fake cards, on a thread of its own, so that blocking code can call it."""

import asyncio
import os
import threading
from contextlib import AsyncExitStack

import yaml

from yourturn import Client
from yourturn.config.source import Source
from yourturn.config.state import StateDir
from yourturn.server.server import Server


class Lab:
    def __init__(self, folder, gpus=2, **settings):
        self.folder, self.state = folder, StateDir(folder / "s")
        (file := folder / "settings.yaml").write_text(yaml.safe_dump({"listen": "127.0.0.1:0", **settings}))
        self._source = Source(file=file, fake_gpus=gpus)
        self._loop, self._stack = asyncio.new_event_loop(), AsyncExitStack()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self.start()
        self.client = Client(state_dir=self.state.path, patience=20)
        return self

    def __exit__(self, *_):
        try:
            if not self.state.socket.exists():
                self.start()
            for ticket in reversed(list(self.client.tickets())):  # Jobs outlive a server.
                self.client.cancel(ticket.id)
                self.client.wait(ticket.id, timeout=20)
        finally:
            self.stop()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def start(self):
        self.server = self._call(self._stack.enter_async_context(Server(self._source, self.state)))

    def stop(self):
        self._call(self._stack.aclose())

    def occupy(self, gpus=2, **options):
        """Starts a job that runs until it is cancelled, and returns its id."""
        job = self.client.submit(["sh", "-c", "echo up; exec sleep 100"], gpus=gpus, **options)
        assert next(self.client.logs(job.id, follow=True)) == b"up\n"
        return job.id

    def gate(self):
        """A file that `cat` waits at until it is written to."""
        os.mkfifo(path := self.folder / "gate")
        return path

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)
