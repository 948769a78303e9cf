"""W3C Trace Context. The gateway makes no span, so the engine's spans are children of the caller's."""

import re
from collections.abc import Iterable, Mapping

_TRACEPARENT = re.compile(
    r"(?!ff)(?P<version>[0-9a-f]{2})-(?!0{32})(?P<trace>[0-9a-f]{32})-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}"
    r"(?P<more>-[!-~]*)?"
)


def trace_id(headers: Mapping[str, str]) -> str | None:
    """None unless `traceparent` is valid. Only later versions than 00 may have more fields."""
    match = _TRACEPARENT.fullmatch(headers.get("traceparent", ""))
    return match["trace"] if match and not (match["more"] and match["version"] == "00") else None


def first_trace(members: Iterable[Mapping[str, str]]) -> list[tuple[str, str]]:
    """A merged request can have only one parent."""
    traced = next(filter(trace_id, members), None)
    return [("traceparent", traced["traceparent"])] if traced else []
