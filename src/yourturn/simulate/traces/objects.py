"""The objects of a JSON Lines file, or of a JSON array of any length."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, TextIO

from yourturn.simulate.traces.columns import Cells, Layout, Record
from yourturn.simulate.traces.mistakes import Mistake
from yourturn.simulate.traces.source import LONGEST_RECORD

_CHUNK = 1 << 18
_BETWEEN = re.compile(r"(?:[\s,\[\]\ufeff\x1a]+|(?:#|//|```)[^\n]*(?:\n|\Z))*+")
_OPENING = re.compile(_BETWEEN.pattern + r"\{")
# Numbers stay text, so that they are read by the same rules as a table's.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


def is_json(start: str) -> bool:
    return _OPENING.match(start) is not None or "".join(start.split()) == "[]"


def json_records(text: TextIO) -> Iterator[Record]:
    for line, value in _objects(text):
        if dict in map(type, value.values()):
            value = dict(_flatten(value, ""))
        layout = _layout(tuple(value))
        if layout.missing:
            layout.check(line)
        values = list(value.values())
        cells = ["" if place < 0 else _text(values[place]) for place in layout.places]
        yield line, layout, Cells._make(cells)


_layout = lru_cache(maxsize=256)(Layout)


def _objects(text: TextIO) -> Iterator[tuple[int, dict[str, Any]]]:
    buffer, counted, done, line = "", 0, 0, 1
    is_last = in_array = False
    while True:
        gap = _BETWEEN.match(buffer, done)
        start = gap.end() if gap else done
        try:
            value, end = _DECODER.raw_decode(buffer, start)
        except RecursionError:
            line += buffer.count("\n", counted, start)
            raise Mistake("this is nested too deeply to be a request or a job. Remove it.", line) from None
        except json.JSONDecodeError as error:
            # The object may only be cut by the buffer's end.
            if not is_last and len(buffer) - done < LONGEST_RECORD:
                more = text.read(max(_CHUNK, len(buffer) - done))
                line += buffer.count("\n", counted, done)
                buffer, counted, done, is_last = buffer[done:] + more, 0, 0, not more
                continue
            line += buffer.count("\n", counted, start)
            if start < len(buffer) or not is_last:
                cause = error.msg.removesuffix(" at").removesuffix(" starting")
                raise Mistake(
                    f"not valid JSON ({cause}). Mend the object that starts here, or remove it.", line
                ) from None
            if in_array and "]" not in buffer[done:]:
                raise Mistake(
                    "the array has no closing ]. The file may be cut; copy it again.", line
                ) from None
            return
        in_array = in_array or (start - done > 0 and buffer[done:start].rstrip().endswith("["))
        line += buffer.count("\n", counted, start)
        counted, done = start, end
        if not isinstance(value, dict):
            raise Mistake('expected an object, such as {"time": 0, ...}. Mend it or remove it.', line)
        yield line, value


def _flatten(value: dict[str, Any], prefix: str, depth: int = 4) -> Iterator[tuple[str, Any]]:
    for key, item in value.items():
        if not isinstance(item, dict):
            yield prefix + key, item
        elif depth:
            yield from _flatten(item, f"{prefix}{key}.", depth - 1)


def _text(value: str | list[Any] | bool | None) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return "[" + ",".join([item if type(item) is str else "..." for item in value]) + "]"
    return "" if value is None else str(value).lower()
