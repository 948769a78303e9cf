"""Turning a request's cells into values, by the rules of its format."""

import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from yourturn.simulate.traces.columns import Cells, Layout
from yourturn.simulate.traces.mistakes import Mistake, listing, quote
from yourturn.simulate.traces.numbers import Numbers
from yourturn.simulate.traces.outputs import UNKNOWN, Outputs
from yourturn.simulate.traces.spool import NO_LIMIT, Row
from yourturn.simulate.traces.timeline import Timeline
from yourturn.simulate.traces.trace import BLOCK_TOKENS
from yourturn.types.units import counted, parse_duration

_NOBODY = "anonymous"
_LONGEST_NAME = 1000
_LONGEST_WAIT_S = 366 * 86400
_MOST_UNUSED = 20
_ABSENT = {"", "-", "null", "none", "na", "n/a"}
_BOOLEANS = dict.fromkeys(("", "true", "t", "yes", "y", "1", "1.0", "on"), True)
_BOOLEANS |= dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "off"), False)
_STANDARD_TIERS = ("interactive", "standard", "batch")
_NOT_TEXT = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\ud800-\udfff]")


class Rows:
    def __init__(self, numbers: Numbers, timeline: Timeline, outputs: Outputs, *, is_table: bool) -> None:
        self._numbers = numbers
        self._timeline = timeline
        self._outputs = outputs
        self._is_table = is_table
        self._layout: Layout | None = None
        self._user_column = ""
        self._unused: dict[str, None] = {}
        self._counts: Counter[str] = Counter()
        self.kept = 0

    @property
    def has_users(self) -> bool:
        return self._counts["nameless"] < self.kept

    def read(self, line: int, layout: Layout, cells: Cells) -> Row | None:
        """None for a request that its format says to leave out."""
        if layout is not self._layout:
            self._use(layout, line)
        is_export = layout.format == "export"
        is_escaped = is_export and self._is_table
        role = "tokens_in"
        try:
            tokens_in = self._numbers.tokens(cells.tokens_in.strip())
            role = "tokens_out"
            output = cells.tokens_out.strip()
            tokens_out = UNKNOWN if is_export and not output else self._numbers.tokens(output)
            if tokens_out == 0 and layout.format == "burstgpt":
                self._counts["failed"] += 1
                return None
            role = "time"
            ticks = self._timeline.read(cells.time.strip(), cells.date, line)
            role = "user"
            user = _name(cells.user, is_escaped)
            role = "tier"
            tier = _tier(cells.tier, is_escaped)
            role = "model"
            model = _name(cells.model, is_escaped)
            role = "max_wait"
            max_wait_s = self._max_wait_s(cells.max_wait, layout) if cells.max_wait else NO_LIMIT
            role = "stream"
            streams = _boolean(cells.stream)
            role = "blocks"
            blocks = _blocks(cells.blocks) if cells.blocks else ()
        except ValueError as error:
            raise _mistake(line, layout.columns[role].name, getattr(cells, role), str(error)) from None
        self.kept += 1
        if not user:
            self._counts["nameless"] += 1
            user = _NOBODY
        if (len(blocks) - 1) * BLOCK_TOKENS > tokens_in:
            self._counts["small blocks"] += 1
        if is_export:
            tokens_out = self._outputs.record(user, tokens_out, is_done=cells.state.strip().lower() == "done")
        # Ties must not depend on the file's order, nor favour a name or a size.
        lot = zlib.crc32(f"{user} {tokens_in} {tokens_out}".encode())
        return ticks, lot, user, tokens_in, tokens_out, tier, max_wait_s, streams, model, blocks

    def notes(self) -> Iterator[str]:
        if not self.has_users:
            yield "The trace names no users, so all requests count as one user."
        elif nameless := self._counts["nameless"]:
            yield f"The user {_NOBODY!r} stands in for {counted(nameless, 'request')} with no user."
        if self.has_users and "user" not in self._user_column.lower():
            yield f"Each {quote(self._user_column)} counts as a user."
        if failed := self._counts["failed"]:
            yield f"Left out {counted(failed, 'failed request')} with no output."
        if small := self._counts["small blocks"]:
            yield (
                f"In {counted(small, 'request')}, there are more hash ids than blocks of {BLOCK_TOKENS} "
                "tokens, so cache hits may be wrong."
            )
        if self._unused:
            yield f"Not used: {listing(list(self._unused))}."

    def _use(self, layout: Layout, line: int) -> None:
        self._layout = layout
        self._timeline.use(layout, line)
        if "user" in layout.columns and not self._user_column:
            self._user_column = layout.columns["user"].name
        if layout.format in ("plain", "mooncake") and len(self._unused) < _MOST_UNUSED:
            self._unused |= dict.fromkeys(layout.unused)

    def _max_wait_s(self, text: str, layout: Layout) -> float:
        text = text.strip()
        if text.lower() in _ABSENT:
            return NO_LIMIT
        if (number := self._numbers.read(text)) is not None:
            seconds = round(number * (layout.columns["max_wait"].unit_s or 1.0), 9)
        else:
            try:
                seconds = parse_duration(text)
            except ValueError:
                raise ValueError("is not a duration. Write it like 2.5, 150ms or 10m") from None
        if seconds > _LONGEST_WAIT_S:
            raise ValueError("is over a year. Leave it empty for no limit")
        return seconds


def _mistake(line: int, column: str, text: str, problem: str) -> Mistake:
    if not text.strip():
        return Mistake(f"{quote(column)} is empty. Fill it in, or remove the row.", line)
    advice = "" if ". " in problem else " Correct it, or remove the row."
    return Mistake(f"{quote(text.strip())} in {quote(column)} {problem.rstrip('.')}.{advice}", line)


@lru_cache(maxsize=4096)
def _name(text: str, is_escaped: bool) -> str:
    name = unicodedata.normalize("NFC", text.strip())
    if _NOT_TEXT.search(name):
        raise ValueError("holds a line break or a character that is not text. Look for a stray quote or byte")
    if len(name) > _LONGEST_NAME:
        raise ValueError("is too long for a name")
    return name.removeprefix("'") if is_escaped else name


@lru_cache(maxsize=64)
def _tier(text: str, is_escaped: bool) -> str:
    name = _name(text, is_escaped)
    if name.lower() in _ABSENT:
        return ""
    return name.lower() if name.lower() in _STANDARD_TIERS else name


def _boolean(text: str) -> bool:
    if (value := _BOOLEANS.get(text.strip().lower())) is None:
        raise ValueError("is neither true nor false")
    return value


def _blocks(text: str) -> tuple[int, ...]:
    ids = (text.strip(" []()") + " ").replace(",", " ").replace(";", " ").replace(".0 ", " ")
    try:
        return tuple(map(int, ids.split()))
    except ValueError:
        raise ValueError("is not a list of whole numbers") from None
