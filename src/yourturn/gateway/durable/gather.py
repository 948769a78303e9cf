"""Asking for a completion as a stream, and putting the plain reply together again.

Some engines notice that we have hung up only when they next write, so only a stream can be aborted at once.
"""

from typing import Any

import msgspec

from yourturn.gateway.body import Body
from yourturn.gateway.dialects.base import Dialect
from yourturn.gateway.dialects.openai import Completions

# With any of these, a stream and a plain reply say more than the same text in two ways.
_NOT_PLAIN = ("tools", "functions", "logprobs", "n_probs", "echo", "stream_options")


def ask_for_stream(body: Body, dialect: Dialect) -> bool:
    """Changes the body, if its reply can be gathered."""
    if not isinstance(dialect, Completions) or dialect.streams(body) or dialect.outputs(body) != 1:
        return False
    if any(body.get(name, object) not in (None, False, []) for name in _NOT_PLAIN):
        return False
    body.set("stream", True)
    body.set("stream_options", {"include_usage": True})
    return True


def gather(stream: bytes) -> tuple[int, bytes]:
    """The status and body that the engine would have answered with. May raise ValueError."""
    whole: dict[str, Any] = {}
    choice: dict[str, Any] = {}
    for line in stream.splitlines():
        if line.startswith(b"data:") and line[5:].strip() != b"[DONE]":
            chunk = msgspec.json.decode(line[5:], type=dict[str, Any])
            if error := chunk.get("error"):
                code = error.get("code") if isinstance(error, dict) else None
                return code if isinstance(code, int) and 400 <= code < 600 else 500, msgspec.json.encode(
                    {"error": error}
                )
            for part in msgspec.convert(chunk.get("choices") or [], list[dict[str, Any]]):
                _extend(choice, part)
            whole |= {name: value for name, value in chunk.items() if value is not None}
    if isinstance(message := choice.pop("delta", None), dict):
        choice["message"] = message | {"role": "assistant", "content": message.get("content") or ""}
        whole["object"] = "chat.completion"
    return 200, msgspec.json.encode(whole | {"choices": [choice]})


def _extend(so_far: dict[str, Any], part: dict[str, Any]) -> None:
    for name, value in part.items():
        before = so_far.get(name)
        if isinstance(before, dict) and isinstance(value, dict):
            _extend(before, value)
        elif isinstance(before, str) and isinstance(value, str) and name != "finish_reason":
            so_far[name] = before + value
        elif value is not None or name not in so_far:
            so_far[name] = value
