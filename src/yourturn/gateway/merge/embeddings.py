"""Merging calls to /v1/embeddings."""

from collections.abc import Sequence
from itertools import accumulate, islice, pairwise
from typing import Annotated, Any

import msgspec

from yourturn.gateway.merge.format import Fields, Format, Outline, Part, decode_fields, require, without

_PERSONAL = ("input", "user", "safety_identifier", "request_id")
_KEPT = ("object", "model", "created")  # Whatever else a reply says may be about somebody else's input.
_MARKERS = 8  # An engine adds tokens to each text, worth about this many characters.

_Inputs = Sequence[str] | Sequence[list[int]]
_Count = Annotated[int, msgspec.Meta(ge=0)]


class _Reply(msgspec.Struct):
    data: list[Fields]
    usage: dict[str, Any] | None = None


class Texts(Format):
    def outline(self, request: Fields) -> Outline:
        inputs = _inputs(request)
        require(inputs and all(inputs), "an input is empty")  # Engines differ on that, alone and in a list.
        return Outline(len(inputs), [isinstance(inputs[0], str), without(request, *_PERSONAL)])

    def join(self, requests: Sequence[Fields]) -> bytes:
        inputs = [each for request in requests for each in _inputs(request)]
        return msgspec.json.encode({**without(requests[0], *_PERSONAL), "input": inputs})

    def split(self, reply: bytes, requests: Sequence[Fields]) -> list[Part]:
        whole, inputs = msgspec.json.decode(reply, type=_Reply), list(map(_inputs, requests))
        by_index = {msgspec.json.decode(row.get("index", b"null"), type=int): row for row in whole.data}
        count = sum(map(len, inputs))
        require(len(whole.data) == count and set(by_index) == set(range(count)), "it is not one for each")
        rows = (by_index[index] for index in range(count))
        common = {name: value for name, value in decode_fields(reply).items() if name in _KEPT}
        parts = []
        for own, usage in zip(inputs, _usages(whole.usage or {}, inputs), strict=True):
            data = [{**row, "index": index} for index, row in enumerate(islice(rows, len(own)))]
            body = {**common, "data": data, **({"usage": usage} if usage else {})}
            parts.append(
                Part(msgspec.json.encode(body), usage.get("prompt_tokens") or usage.get("total_tokens"))
            )
        return parts


def apportion(total: int, weights: Sequence[int]) -> list[int]:
    """Parts that add up to `total`, each within one of its share. None is 0 where that can be helped."""
    whole = sum(weights)
    parts = [
        end - start for start, end in pairwise(total * n // whole for n in accumulate(weights, initial=0))
    ]
    for at in range(len(parts)) if total >= len(parts) else ():
        if not parts[at]:
            parts[parts.index(max(parts))] -= 1
            parts[at] = 1
    return parts


def _inputs(request: Fields) -> _Inputs:
    """Texts, or lists of tokens."""
    given = msgspec.json.decode(request.get("input", b"null"), type=str | list[Any])
    if isinstance(given, str):
        return [given]
    if all(isinstance(each, str) for each in given):
        return given
    return msgspec.convert(given if isinstance(given[0], list) else [given], list[list[_Count]])


def _usages(usage: dict[str, Any], inputs: Sequence[_Inputs]) -> list[dict[str, int]]:
    weights = [sum(len(each) + _MARKERS * isinstance(each, str) for each in own) for own in inputs]
    counts = {name: apportion(n, weights) for name, n in usage.items() if type(n) is int and n >= 0}
    return [{name: parts[at] for name, parts in counts.items()} for at in range(len(inputs))]
