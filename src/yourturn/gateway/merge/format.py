"""What a family of requests must say, to be merged."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

Fields = dict[str, msgspec.Raw]

decode_fields = msgspec.json.Decoder(Fields).decode
decode_list = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Outline(NamedTuple):
    items: int
    common: object  # All that must be equal in the requests of one bundle.


class Part(NamedTuple):
    """One caller's reply."""

    body: bytes
    tokens: int | None = None


class Format(ABC):
    """Inputs and results are moved as the bytes that they came in, so no number is ever rounded."""

    @abstractmethod
    def outline(self, request: Fields) -> Outline:
        """Raises ValueError if the request must go alone."""

    @abstractmethod
    def join(self, requests: Sequence[Fields]) -> bytes:
        """Of requests that have the same outline. Nothing that is only one caller's is kept, bar inputs."""

    @abstractmethod
    def split(self, reply: bytes, requests: Sequence[Fields]) -> list[Part]:
        """Raises ValueError unless it is certain which part is whose."""


def without(fields: Fields, *names: str) -> Fields:
    return {name: value for name, value in fields.items() if name not in names}


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)
