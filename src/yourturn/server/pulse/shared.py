"""Answers that callers share, so that watching the server takes a bounded part of its time."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")

_SHARE_OF_A_CORE = 0.015
_FRESH_S = 0.9  # So that whoever asks each second gets news each time.
_OLDEST_S = 18.0
_MOST = 256


@dataclass(slots=True)
class _Answer:
    task: asyncio.Future[Any]
    made_at: float
    source_at: float
    cost_s: float = 0.0


class Shared:
    """The more that all the answers in use cost to make, the longer each is kept."""

    def __init__(self) -> None:
        self._answers: dict[Hashable, _Answer] = {}
        self._keep_s = _FRESH_S

    async def get(self, key: Hashable, make: Callable[[], Awaitable[T]], source_at: float = 0.0) -> T:
        """One that is cut from another answer, made at `source_at`, goes with it. Their ages would add up."""
        answer, now = self._answers.get(key), time.monotonic()
        if answer is None or (
            answer.task.done() and (now - answer.made_at >= self._keep_s or answer.source_at != source_at)
        ):
            self._tidy(now)
            self._answers.pop(key, None)
            cost_s = answer.cost_s if answer else 0.0
            task = asyncio.ensure_future(self._make(key, make))
            answer = self._answers[key] = _Answer(task, now, source_at, cost_s)
        # Shielded, as others may be waiting for what a caller who hangs up began.
        result: T = await asyncio.shield(answer.task)
        return result

    def forget(self) -> None:
        """For when someone has acted, and should see what came of it."""
        self._answers.clear()

    async def _make(self, key: Hashable, make: Callable[[], Awaitable[T]]) -> T:
        began = time.thread_time()
        result = await make()
        if answer := self._answers.get(key):
            answer.cost_s = time.thread_time() - began
        cost_s = sum(answer.cost_s for answer in self._answers.values())
        self._keep_s = min(_OLDEST_S, max(_FRESH_S, cost_s / _SHARE_OF_A_CORE))
        return result

    def _tidy(self, now: float) -> None:
        for key, oldest in list(self._answers.items()):
            if len(self._answers) < _MOST and now - oldest.made_at < 1.5 * _OLDEST_S:
                return
            del self._answers[key]
