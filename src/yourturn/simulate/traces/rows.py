"""Turning a request's cells into values, by the rules of its format."""

import zlib
from collections import Counter
from collections.abc import Iterator

from yourturn.simulate.traces.cells import ABSENT, Header, Users, read_boolean, read_name, read_tier
from yourturn.simulate.traces.columns import Cells, Layout
from yourturn.simulate.traces.mistakes import bad_cell
from yourturn.simulate.traces.numbers import Numbers
from yourturn.simulate.traces.outputs import UNKNOWN, Outputs
from yourturn.simulate.traces.spool import NO_LIMIT, Row
from yourturn.simulate.traces.timeline import Timeline
from yourturn.simulate.traces.trace import BLOCK_TOKENS
from yourturn.types.units import counted, parse_duration

_LONGEST_WAIT_S = 366 * 86400


class Rows:
    def __init__(self, numbers: Numbers, timeline: Timeline, outputs: Outputs, *, is_table: bool) -> None:
        self._numbers = numbers
        self._timeline = timeline
        self._outputs = outputs
        self._is_table = is_table
        self._header = Header(timeline)
        self.users = Users()
        self._counts: Counter[str] = Counter()
        self.kept = 0

    def read(self, line: int, layout: Layout, cells: Cells) -> Row | None:
        """None for a request that its format says to leave out."""
        self._header.use(layout, line)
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
            user = read_name(cells.user, is_escaped)
            role = "tier"
            tier = read_tier(cells.tier, is_escaped)
            role = "model"
            model = read_name(cells.model, is_escaped)
            role = "max_wait"
            max_wait_s = self._max_wait_s(cells.max_wait, layout) if cells.max_wait else NO_LIMIT
            role = "stream"
            streams = read_boolean(cells.stream, True)
            role = "blocks"
            blocks = _blocks(cells.blocks) if cells.blocks else ()
        except ValueError as error:
            raise bad_cell(line, layout.columns[role].name, getattr(cells, role), str(error)) from None
        self.kept += 1
        user = self.users.count(user, layout)
        if (len(blocks) - 1) * BLOCK_TOKENS > tokens_in:
            self._counts["small blocks"] += 1
        if is_export:
            tokens_out = self._outputs.record(user, tokens_out, is_done=cells.state.strip().lower() == "done")
        # Ties must not depend on the file's order, nor favour a name or a size.
        lot = zlib.crc32(f"{user} {tokens_in} {tokens_out}".encode())
        return ticks, lot, user, tokens_in, tokens_out, tier, max_wait_s, streams, model, blocks

    def notes(self) -> Iterator[str]:
        yield from self.users.notes()
        if failed := self._counts["failed"]:
            yield f"Left out {counted(failed, 'failed request')} with no output."
        if small := self._counts["small blocks"]:
            yield (
                f"In {counted(small, 'request')}, there are more hash ids than blocks of {BLOCK_TOKENS} "
                "tokens, so cache hits may be wrong."
            )
        yield from self._header.notes()

    def _max_wait_s(self, text: str, layout: Layout) -> float:
        text = text.strip()
        if text.lower() in ABSENT:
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


def _blocks(text: str) -> tuple[int, ...]:
    ids = (text.strip(" []()") + " ").replace(",", " ").replace(";", " ").replace(".0 ", " ")
    try:
        return tuple(map(int, ids.split()))
    except ValueError:
        raise ValueError("is not a list of whole numbers") from None
