"""Which headers cross the gateway, and the ones meant for it."""

import re
from collections.abc import Callable, Mapping
from typing import TypeVar

from yourturn.types.errors import Refused
from yourturn.types.reasons import Code

T = TypeVar("T")

_HOP = "connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|content-length"
# An engine's own priority header would let a caller jump its queue: vLLM and SGLang each have one.
_NOT_TO_ENGINE = re.compile(
    f"{_HOP}|host|expect|cookie|origin|content-encoding|inference-header-content-length|x-queue-.*|.*priority.*"
    "|x-openwebui-user-jwt",
    re.IGNORECASE,
)
_NOT_TO_CALLER = re.compile(f"{_HOP}|access-control-.*|x-queue-.*", re.IGNORECASE)
_CREDENTIALS = ("authorization", "x-api-key")
_FLAGS = {"1": True, "true": True, "0": False, "false": False}


def to_engine(headers: Mapping[str, str], *, with_credentials: bool) -> list[tuple[str, str]]:
    return [
        (name, value)
        for name, value in _crossing(headers, _NOT_TO_ENGINE)
        if with_credentials or name.lower() not in _CREDENTIALS
    ]


def to_caller(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    return _crossing(headers, _NOT_TO_CALLER)


def _crossing(headers: Mapping[str, str], barred: re.Pattern[str]) -> list[tuple[str, str]]:
    """A value that is not text could not be written again, and is left behind."""
    this_hop = headers.get("Connection", "").lower().replace(" ", "").split(",")
    return [
        (name, value)
        for name, value in headers.items()
        if not barred.fullmatch(name) and name.lower() not in this_hop and value.expandtabs().isprintable()
    ]


def read_header(headers: Mapping[str, str], name: str, parse: Callable[[str], T]) -> T | None:
    if not (value := headers.get(name)):
        return None
    try:
        return parse(value)
    except ValueError as error:
        raise Refused(Code.BAD_REQUEST, f"Bad {name} header: {error}.") from None


def parse_flag(value: str) -> bool:
    if value.lower() not in _FLAGS:
        raise ValueError("it must be 1 or 0")
    return _FLAGS[value.lower()]
