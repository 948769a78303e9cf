"""OpenAI's chat, completions, embeddings and Responses APIs."""

from typing import Any

import msgspec

from yourturn.gateway.body import Body
from yourturn.gateway.dialects.base import SSE, Dialect, Meter
from yourturn.types.errors import Refused


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None

    def report(self, meter: Meter) -> None:
        meter.tokens_out = self.completion_tokens or self.output_tokens or 0
        meter.tokens_in = self.prompt_tokens or self.input_tokens or self.total_tokens


class _Timings(msgspec.Struct):
    """llama.cpp's own counts, which come unasked."""

    cache_n: int = 0
    prompt_n: int = 0
    predicted_n: int = 0


class _Delta(msgspec.Struct):
    content: Any = None
    reasoning: Any = None
    reasoning_content: Any = None
    refusal: Any = None
    tool_calls: Any = None


class _Choice(msgspec.Struct):
    delta: _Delta | None = None
    text: Any = None
    finish_reason: Any = None


class _Chunk(msgspec.Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    timings: _Timings | None = None
    error: Any = None


class _Response(msgspec.Struct):
    usage: _Usage | None = None


class _Event(_Response):
    type: str = ""
    delta: Any = None
    response: _Response | None = None
    error: Any = None


_decode_chunk = msgspec.json.Decoder(_Chunk).decode
_decode_event = msgspec.json.Decoder(_Event).decode


class Embeddings(Dialect):
    """Prompts with no output. Reranking is the same."""

    needs_json = has_tokens = True

    def read(self, event: bytes, meter: Meter) -> bool:
        if usage := _decode_chunk(event).usage:
            usage.report(meter)
        return False


class Completions(Dialect):
    needs_json = has_tokens = has_usage_option = True
    stream_type = SSE
    output_limits = ("max_completion_tokens", "max_tokens", "n_predict")

    def outputs(self, body: Body) -> int:
        return max(body.count("n") or 1, body.count("best_of") or 1) * body.batch_size("prompt")

    def read(self, event: bytes, meter: Meter) -> bool:
        if event == b"[DONE]":
            meter.complete = True
            return False
        chunk = _decode_chunk(event)
        for choice in chunk.choices or ():
            if delta := choice.delta:
                meter.count(
                    delta.content, delta.reasoning or delta.reasoning_content, delta.tool_calls, delta.refusal
                )
            else:
                meter.count(choice.text)
            meter.complete |= bool(choice.finish_reason)  # Not every engine sends [DONE].
        if chunk.usage:
            chunk.usage.report(meter)
        elif timings := chunk.timings:
            meter.tokens_in, meter.tokens_out = timings.cache_n + timings.prompt_n, timings.predicted_n
        meter.failed |= bool(chunk.error)
        return chunk.usage is not None and not chunk.choices and not chunk.error


class Responses(Dialect):
    needs_json = has_tokens = True
    stream_type = SSE
    output_limits = ("max_output_tokens",)

    def read(self, event: bytes, meter: Meter) -> bool:
        parsed = _decode_event(event)
        if parsed.type.endswith(".delta"):
            meter.count(parsed.delta)
        if usage := (parsed.response or parsed).usage:
            usage.report(meter)
        meter.complete |= parsed.type in ("response.completed", "response.incomplete")
        meter.failed |= parsed.type in ("response.failed", "error") or bool(parsed.error)
        return False

    def error_frame(self, refusal: Refused) -> bytes:
        """The documented event, and beside it the `error` object without which the SDK raises nothing."""
        reason = refusal.reason
        event = {"type": "error", "code": reason.code, "message": reason.message, "param": None}
        return b"event: error\ndata: %b\n\n" % msgspec.json.encode(event | self.error(refusal))
