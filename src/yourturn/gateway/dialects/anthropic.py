"""Anthropic's Messages API."""

from typing import Any

import msgspec

from yourturn.gateway.dialects.base import SSE, Dialect, Meter, error_type
from yourturn.types.errors import Refused


class _Usage(msgspec.Struct):
    input_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    output_tokens: int | None = None

    @property
    def prompt(self) -> int:
        return sum(
            filter(None, (self.input_tokens, self.cache_read_input_tokens, self.cache_creation_input_tokens))
        )


class _Message(msgspec.Struct):
    usage: _Usage | None = None


class _Delta(msgspec.Struct):
    text: Any = None
    thinking: Any = None
    partial_json: Any = None


class _Event(_Message):
    type: str = ""
    message: _Message | None = None
    delta: _Delta | None = None


_decode = msgspec.json.Decoder(_Event).decode


class Messages(Dialect):
    api = "anthropic"
    needs_json = has_tokens = True
    stream_type = SSE
    output_limits = ("max_tokens",)

    def read(self, event: bytes, meter: Meter) -> bool:
        parsed = _decode(event)
        if delta := parsed.delta:
            meter.count(delta.text, delta.thinking, delta.partial_json)
        if usage := (parsed.message or parsed).usage:
            meter.tokens_in = usage.prompt or meter.tokens_in
            if parsed.type != "message_start":  # Its count of output is a placeholder.
                meter.tokens_out = usage.output_tokens
        meter.complete |= parsed.type == "message_stop"
        meter.failed |= parsed.type == "error"
        return False

    def error(self, refusal: Refused) -> dict[str, Any]:
        special = {413: "request_too_large", 503: "overloaded_error"}
        kind = special.get(refusal.status) or error_type(refusal.status, "api_error")
        return {
            "type": "error",
            "error": {"type": kind, "message": str(refusal), "code": refusal.reason.code},
        }

    def error_frame(self, refusal: Refused) -> bytes:
        return b"event: error\n" + super().error_frame(refusal)  # The SDK drops a frame with no name.
