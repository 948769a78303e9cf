"""What requests and jobs have in common: names, tiers, users and the header in force."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

from yourturn.simulate.traces.columns import Layout
from yourturn.simulate.traces.mistakes import Mistake, listing, quote
from yourturn.simulate.traces.timeline import Timeline
from yourturn.types.units import counted

ABSENT = {"", "-", "null", "none", "na", "n/a"}

_NOBODY = "anonymous"
_LONGEST_NAME = 1000
_MOST_UNUSED = 20
_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "on"), True)
_BOOLEANS |= dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "off"), False)
_STANDARD_TIERS = ("interactive", "standard", "batch")
_NOT_TEXT = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\ud800-\udfff]")


class Header:
    """Joined files and JSON objects may each have their own."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._layout: Layout | None = None
        self._unused: dict[str, None] = {}

    def use(self, layout: Layout, line: int) -> None:
        if layout is self._layout:
            return
        if self._layout and layout.kind is not self._layout.kind:
            problem = f"this is a {layout.kind.noun}, but the rows above are {self._layout.kind.noun}s"
            raise Mistake(f"{problem}. Give each kind a file of its own.", line)
        self._layout = layout
        self._timeline.use(layout, line)
        if layout.format in ("plain", "mooncake") and len(self._unused) < _MOST_UNUSED:
            self._unused |= dict.fromkeys(layout.unused)

    def notes(self) -> Iterator[str]:
        if self._unused:
            yield f"Not used: {listing(list(self._unused))}."


class Users:
    def __init__(self) -> None:
        self._column = self._noun = ""
        self._nameless = 0

    @property
    def are_named(self) -> bool:
        return bool(self._column)

    def count(self, user: str, layout: Layout) -> str:
        """The name to go by."""
        self._noun = layout.kind.noun
        if not user:
            self._nameless += 1
            return _NOBODY
        self._column = self._column or layout.columns["user"].name
        return user

    def notes(self) -> Iterator[str]:
        if not self.are_named:
            yield f"The trace names no users, so all {self._noun}s count as one user."
            return
        if self._nameless:
            yield f"The user {_NOBODY!r} stands in for {counted(self._nameless, self._noun)} with no user."
        if "user" not in self._column.lower():
            yield f"Each {quote(self._column)} counts as a user."


@lru_cache(maxsize=4096)
def read_name(text: str, is_escaped: bool) -> str:
    name = unicodedata.normalize("NFC", text.strip())
    if _NOT_TEXT.search(name):
        raise ValueError("holds a line break or a character that is not text. Look for a stray quote or byte")
    if len(name) > _LONGEST_NAME:
        raise ValueError("is too long for a name")
    return name.removeprefix("'") if is_escaped else name


@lru_cache(maxsize=64)
def read_tier(text: str, is_escaped: bool) -> str:
    name = read_name(text, is_escaped)
    if name.lower() in ABSENT:
        return ""
    return name.lower() if name.lower() in _STANDARD_TIERS else name


def read_boolean(text: str, if_empty: bool) -> bool:
    word = text.strip().lower()
    if (value := _BOOLEANS.get(word) if word else if_empty) is None:
        raise ValueError("is neither true nor false")
    return value
