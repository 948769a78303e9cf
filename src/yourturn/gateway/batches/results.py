"""The lines of output and error files."""

from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from yourturn.gateway.durable.records import facts_of, outcome_of, reply_head
from yourturn.store.batches import Record
from yourturn.store.durable import Payload, Stored
from yourturn.store.owners import new_id
from yourturn.types.batches import BatchUsage, InputDetails, OutputDetails, RequestCounts
from yourturn.types.reasons import Code, Reason
from yourturn.types.tickets import State

EXPIRED = Reason(Code.BATCH_EXPIRED, "The batch's completion window ended before this request did.")
CANCELLED = Reason(Code.BATCH_CANCELLED, "The batch was cancelled before this request ended.")


class _Details(msgspec.Struct):
    prompt_tokens_details: InputDetails | None = None
    input_tokens_details: InputDetails | None = None
    completion_tokens_details: OutputDetails | None = None
    output_tokens_details: OutputDetails | None = None


class _Reply(msgspec.Struct):
    usage: _Details | None = None


class Results:
    """Some lines for each of the two files, and what they add up to."""

    def __init__(self) -> None:
        self.output: list[bytes] = []
        self.errors: list[bytes] = []
        self._lapsed = False
        self._tokens_in = self._tokens_out = self._cached = self._reasoning = 0

    def add(self, row: Stored, reply: Payload | None) -> None:
        custom_id, outcome = facts_of(row).custom_id, outcome_of(row)
        assert custom_id and outcome
        if not reply:
            self.add_unanswered(custom_id, EXPIRED if outcome.state is State.EXPIRED else outcome.reason)
            return
        response = {"status_code": reply_head(reply).status, "request_id": row.id, "body": _body(reply.body)}
        if outcome.state is not State.DONE:
            self.errors.append(_line(custom_id, response, outcome.reason))
            return
        self.output.append(_line(custom_id, response, None))
        if outcome.usage:
            self._tokens_in += outcome.usage.tokens_in
            self._tokens_out += outcome.usage.tokens_out
        with suppress(ValueError, RecursionError):
            self._add_details(msgspec.json.decode(reply.body, type=_Reply).usage or _Details())

    def add_unanswered(self, custom_id: str, reason: Reason | None) -> None:
        self.errors.append(_line(custom_id, None, reason))
        self._lapsed |= reason == EXPIRED

    def added_to(self, record: Record) -> Record:
        counts, usage = record.view.request_counts, record.view.usage or BatchUsage()
        return replace(record, lapsed=record.lapsed or self._lapsed).showing(
            request_counts=RequestCounts(
                counts.total, counts.completed + len(self.output), counts.failed + len(self.errors)
            ),
            usage=BatchUsage(
                usage.input_tokens + self._tokens_in,
                usage.output_tokens + self._tokens_out,
                usage.total_tokens + self._tokens_in + self._tokens_out,
                InputDetails(usage.input_tokens_details.cached_tokens + self._cached),
                OutputDetails(usage.output_tokens_details.reasoning_tokens + self._reasoning),
            ),
        )

    def _add_details(self, usage: _Details) -> None:
        if of_input := usage.prompt_tokens_details or usage.input_tokens_details:
            self._cached += of_input.cached_tokens
        if of_output := usage.completion_tokens_details or usage.output_tokens_details:
            self._reasoning += of_output.reasoning_tokens


def _line(custom_id: str, response: dict[str, Any] | None, error: Reason | None) -> bytes:
    line = {"id": new_id("batch_req_"), "custom_id": custom_id, "response": response, "error": error}
    text = msgspec.json.encode(line).decode()
    for separator in "\x85\u2028\u2029":  # JSON allows them in strings, but `splitlines` breaks there.
        text = text.replace(separator, f"\\u{ord(separator):04x}")
    return f"{text}\n".encode()


def _body(raw: bytes) -> msgspec.Raw | str:
    """The engine's JSON on one line, or else its text."""
    text = raw.decode(errors="replace")
    try:
        return msgspec.Raw(msgspec.json.format(text, indent=-1))
    except (ValueError, RecursionError):
        return text
