"""Long loops that share the event loop."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

T = TypeVar("T")

_SLICE_S = 0.003


async def in_slices(items: Iterable[T]) -> AsyncIterator[T]:
    """Other tasks run now and then, so `items` must be nothing that they change."""
    pause_at = time.monotonic() + _SLICE_S
    for item in items:
        yield item
        if time.monotonic() >= pause_at:
            await asyncio.sleep(0)
            pause_at = time.monotonic() + _SLICE_S
