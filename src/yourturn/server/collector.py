"""Keeps Python's full garbage collections short. Each visits every object: over 100 ms with 10,000 jobs."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil

_OLDEST = 2
_YOUNG = 5000
_GROWTH, _SLACK_BYTES = 1.5, 64 << 20


@contextmanager
def short_collections(is_crowded: Callable[[], bool]) -> Iterator[None]:
    """What start-up made is set aside, and so is whatever survives a collection while it is crowded.

    Cycles that die among those are not found, so all come back once memory has grown by half.
    """
    process = psutil.Process()
    most_bytes: float | None = None

    def after(phase: str, info: dict[str, int]) -> None:
        nonlocal most_bytes
        if phase != "stop" or info["generation"] != _OLDEST:
            return
        try:
            used = process.memory_info().rss
        except (OSError, psutil.Error):  # Out of file descriptors.
            return
        if most_bytes is not None and used > most_bytes:
            most_bytes = None
            gc.unfreeze()
        elif is_crowded():
            most_bytes = most_bytes or _GROWTH * used + _SLACK_BYTES
            gc.freeze()

    thresholds = gc.get_threshold()
    gc.collect()
    gc.freeze()
    # The young wait longer, since a request's objects die by themselves. The old have little to look at.
    gc.set_threshold(_YOUNG, 2, 1)
    gc.callbacks.append(after)
    try:
        yield
    finally:
        gc.callbacks.remove(after)
        gc.set_threshold(*thresholds)
        gc.unfreeze()
