"""Readings for an event loop, from a driver that may hang."""

import asyncio
import logging
import threading
from collections.abc import Callable
from contextlib import suppress

from yourturn.gpus.devices import Reading

log = logging.getLogger(__name__)


class Probe:
    """One reading at a time, on a daemon thread: a pool's thread stuck in the driver would prevent exit."""

    def __init__(self, read: Callable[[], Reading], timeout_s: float = 20.0) -> None:
        self._read = read
        self.timeout_s = timeout_s
        self._pending: asyncio.Future[Reading] | None = None

    async def read(self) -> Reading:
        if self._pending is None or self._pending.done():
            self._pending = asyncio.get_running_loop().create_future()
            threading.Thread(target=self._work, args=(self._pending,), name="gpus", daemon=True).start()
        pending = self._pending
        await asyncio.wait([pending], timeout=self.timeout_s)
        return pending.result() if pending.done() else Reading(error="the NVIDIA driver does not answer")

    def _work(self, result: asyncio.Future[Reading]) -> None:
        try:
            reading = self._read()
        except Exception as error:
            log.debug("Reading the cards failed.", exc_info=True)
            reading = Reading(error=f"NVML fails ({error})")
        with suppress(RuntimeError):  # The loop has closed meanwhile.
            result.get_loop().call_soon_threadsafe(result.set_result, reading)
