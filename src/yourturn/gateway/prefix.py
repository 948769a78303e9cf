"""Marks along a prompt, by which a later request that begins the same way is recognized."""

from collections.abc import Iterator
from itertools import islice

import msgspec

from yourturn.core.ticket import Mark
from yourturn.gateway.body import Body

_FIELDS = ("system", "instructions", "tools", "messages", "input", "prompt")  # As chat templates order them.
_BLOCK = 2048
_MOST_MARKS = 512
_MOST_SPLIT = 4 << 20


def marks(body: Body, model: str | None) -> tuple[Mark, ...]:
    """One at the end of each message, and more inside long ones. They hold no text."""
    if key := body.get("prompt_cache_key", str):
        return (Mark(hash((model, key)), body.text_bytes()),)
    found, digest, size = [], hash(model), 0
    for block in islice(_blocks(body), _MOST_MARKS):
        digest, size = hash((digest, block)), size + len(block)
        found.append(Mark(digest, size))
    return tuple(found)


def _blocks(body: Body) -> Iterator[bytes]:
    for name in _FIELDS:
        if (whole := body.get(name, msgspec.Raw)) is None:
            continue
        is_conversation = name in ("messages", "input") and len(whole) <= _MOST_SPLIT
        for part in (body.get(name, list[msgspec.Raw]) if is_conversation else None) or [whole]:
            view = memoryview(part)
            yield from (bytes(view[start : start + _BLOCK]) for start in range(0, len(view), _BLOCK))
