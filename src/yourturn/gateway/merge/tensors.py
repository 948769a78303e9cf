"""Merging KServe v2 inference requests, along the first dimension of every tensor."""

import math
import re
import uuid
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, UnsetType

from yourturn.gateway.merge.format import Fields, Format, Outline, Part, decode_list, require, without

_STATEFUL = re.compile("sequence_|binary_data|shared_memory")  # Parameters of the protocol's extensions.
_ABOUT_NOBODY = re.compile("content_type|sequence_(id|start|end)")  # Parameters that a reply may share.
_NOT_NUMBERS = re.compile(rb'["{]|\[\s*\]')
_OPENING = re.compile(rb"[\[\s]*")

_Shape = Annotated[list[Annotated[int, msgspec.Meta(ge=0)]], msgspec.Meta(min_length=1, max_length=32)]


class _Tensor(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    datatype: str
    shape: _Shape
    data: msgspec.Raw
    parameters: dict[str, Any] | UnsetType | None = UNSET

    @property
    def depth(self) -> int:
        """1 if its data is flat."""
        return match[0].count(b"[") if (match := _OPENING.match(self.data)) else 0

    def check(self) -> None:
        """With a value too many or too few, its neighbours' rows would shift."""
        if self.datatype == "BYTES":
            count = _count_strings(msgspec.json.decode(self.data))
        else:
            require(not _NOT_NUMBERS.search(self.data), "its data is not numbers")
            count = bytes(self.data).count(b",") + 1
        require(self.depth and count == math.prod(self.shape) > 0, "its data does not fit its shape")
        require(self.depth == 1 or len(decode_list(self.data)) == self.shape[0], "its rows are not whole")

    def with_rows(self, rows: int, data: bytes) -> "_Tensor":
        return msgspec.structs.replace(self, shape=[rows, *self.shape[1:]], data=msgspec.Raw(data))


class _Parameters(msgspec.Struct):
    parameters: dict[str, Any] | None = None


class _Reply(msgspec.Struct, forbid_unknown_fields=True):
    model_name: str
    outputs: list[_Tensor]
    model_version: str | UnsetType | None = UNSET
    id: str | UnsetType | None = UNSET
    parameters: dict[str, Any] | UnsetType | None = UNSET


class Rows(Format):
    def outline(self, request: Fields) -> Outline:
        tensors, _ = _inputs(request), _id(request)
        require(len({tensor.shape[0] for tensor in tensors}) == 1, "its tensors share no first dimension")
        for tensor in tensors:
            tensor.check()
        own = msgspec.json.decode(request.get("parameters", b"null"), type=dict[str, Any] | None)
        outputs = msgspec.json.decode(request.get("outputs", b"null"), type=list[_Parameters] | None)
        for parameters in (own, *(t.parameters for t in tensors), *(o.parameters for o in outputs or ())):
            stateful = [value for name, value in (parameters or {}).items() if _STATEFUL.match(name)]
            require(not any(stateful), "it is part of a sequence, or its tensors are not JSON")
        kinds = [(t.name, t.datatype, t.shape[1:], t.parameters or None, t.depth) for t in tensors]
        return Outline(tensors[0].shape[0], [kinds, without(request, "id", "inputs")])

    def join(self, requests: Sequence[Fields]) -> bytes:
        inputs = [
            same[0].with_rows(
                sum(tensor.shape[0] for tensor in same),
                b"[%b]" % b",".join(memoryview(tensor.data)[1:-1] for tensor in same),
            )
            for same in zip(*map(_inputs, requests), strict=True)
        ]
        return msgspec.json.encode({**without(requests[0], "id"), "inputs": inputs})

    def split(self, reply: bytes, requests: Sequence[Fields]) -> list[Part]:
        whole = msgspec.json.decode(reply, type=_Reply)
        edges = list(accumulate((_inputs(request)[0].shape[0] for request in requests), initial=0))
        for parameters in (whole.parameters, *(tensor.parameters for tensor in whole.outputs)):
            given = [name for name, value in (parameters or {}).items() if value is not None]
            require(all(map(_ABOUT_NOBODY.fullmatch, given)), "it has parameters of the batch as a whole")
        pieces = [_cut(tensor, edges) for tensor in whole.outputs]
        parts = []
        for request, *outputs in zip(requests, *pieces, strict=True):
            own_id = _id(request) or (whole.id and str(uuid.uuid4()))  # If the engine makes them up.
            parts.append(
                Part(msgspec.json.encode(msgspec.structs.replace(whole, id=own_id, outputs=outputs)))
            )
        return parts


def _inputs(request: Fields) -> list[_Tensor]:
    return msgspec.json.decode(request.get("inputs", b"null"), type=list[_Tensor])


def _id(request: Fields) -> str | None:
    found: str | None = msgspec.json.decode(request.get("id", b"null"), type=str | None)
    return found


def _cut(tensor: _Tensor, edges: Sequence[int]) -> list[_Tensor]:
    require(tensor.shape[0] == edges[-1], "an output has not one row for each input")
    tensor.check()
    values = decode_list(tensor.data)
    step = len(values) // edges[-1]
    return [
        tensor.with_rows(end - start, msgspec.json.encode(values[start * step : end * step]))
        for start, end in pairwise(edges)
    ]


def _count_strings(data: object) -> int:
    if isinstance(data, list) and data:
        return sum(map(_count_strings, data))
    require(isinstance(data, str), "its data is not strings")
    return 1
