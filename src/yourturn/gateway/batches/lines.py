"""JSON Lines as people save it, read a slice at a time from any mark."""

import codecs
import json
import re
from typing import NamedTuple

import msgspec

from yourturn.gateway.batches.shelf import Shelf
from yourturn.gateway.body import JsonBody
from yourturn.store.batches import Mark
from yourturn.types.batches import LARGEST_FILE, BatchError
from yourturn.types.errors import Refused
from yourturn.types.units import show_size

SLICE = 200  # Lines.
_LONGEST_ID = 512
_BLANK = re.compile(r"[\s\ufeff]*")
_GLANCE = 4096  # Bytes that are decoded at once in a search for blank lines.
_OTHER_FORMS = {
    b"\x1f\x8b": "The file is compressed with gzip. Unpack it first.",
    b"PK\x03\x04": "The file is a zip archive or a workbook. Save the requests as JSON Lines.",
    b"[": "The file is a JSON array. Put each request on a line of its own: jq -c '.[]'",
}
_SHAPE = 'Each line is one {"custom_id": ..., "method": "POST", "url": ..., "body": {...}}.'


class BadLine(Exception):
    def __init__(self, code: str, message: str, line: int | None, param: str | None = None) -> None:
        self.error = BatchError(code, message, line, param)


class Entry(NamedTuple):
    custom_id: str
    url: str
    body: bytes


class Line(NamedTuple):
    after: Mark
    raw: bytes
    encoding: str

    @property
    def number(self) -> int:
        return self.after.line

    def entry(self) -> Entry | None:
        """None if it is blank. May raise BadLine."""
        try:
            text = self.raw.decode(self.encoding).lstrip("\ufeff").strip()
            if _BLANK.fullmatch(text):
                return None
            fields = JsonBody(text.encode())
        except UnicodeError:
            message = f"The line is not valid {self.encoding.upper()}. Save the file as UTF-8."
            raise BadLine("invalid_json_line", message, self.number) from None
        except Refused as refusal:
            message = str(refusal).replace("The body", "The line", 1)
            raise BadLine("invalid_json_line", f"{message} {_SHAPE}", self.number) from None
        custom_id, url = fields.get("custom_id", str), fields.get("url", str)
        body = bytes(fields.get("body", msgspec.Raw) or b"")
        if not custom_id or len(custom_id) > _LONGEST_ID:
            raise self._needs("custom_id", f"a string of 1 to {_LONGEST_ID} characters")
        if (fields.get("method", str) or "").upper() != "POST":
            raise self._needs("method", '"POST"')
        if not url:
            raise self._needs("url", 'a path such as "/v1/chat/completions"')
        if not body.startswith(b"{"):
            raise self._needs("body", "a JSON object")
        return Entry(custom_id, url, body)

    def _needs(self, name: str, what: str) -> BadLine:
        return BadLine("invalid_request", f"The line needs `{name}`, as {what}.", self.number, name)


class Reader:
    """It keeps nothing of the file between calls, so a batch that waits takes no memory."""

    def __init__(self, shelf: Shelf, file_id: str) -> None:
        self._shelf, self._file_id = shelf, file_id
        self._encoding, self._newline = "", b""

    async def after(self, mark: Mark, most: int = SLICE, longest: int = LARGEST_FILE) -> list[Line]:
        """Some lines, of which `most` or fewer are not blank. There are none only at the end.

        Raises BadLine if the first is too long.
        """
        if not self._encoding:
            self._encoding, self._newline = _form_of(await self._shelf.piece(self._file_id, 0))
        data, first_end = bytearray(), 0
        while not first_end and len(data) <= longest:
            if not (piece := await self._shelf.piece(self._file_id, mark.offset + len(data))):
                end = Mark(mark.offset + len(data), mark.line + 1)
                return [Line(end, bytes(data), self._encoding)] if data else []
            searched = max(0, len(data) - len(self._newline) + 1)
            data += piece
            first_end = self._end(data, searched)
        if (first_end or len(data)) > longest:
            message = f"The line is over {show_size(longest)} (requests.max_body). {_SHAPE}"
            raise BadLine("too_large", message, mark.line + 1)
        return self._cut(data, mark, most, longest)

    def _cut(self, data: bytearray, mark: Mark, most: int, longest: int) -> list[Line]:
        """A run of blank lines comes as one, with the number of its last."""
        lines, start, number = list[Line](), 0, mark.line
        while most and start < (end := self._end(data, start)) <= start + longest:
            if blank := self._blank_lines(data[start : start + _GLANCE]):
                end, raw = start + len(blank.encode(self._encoding)), b""
                number += blank.count(blank[-1])
            else:
                raw, number, most = bytes(data[start:end]), number + 1, most - 1
            lines.append(Line(Mark(mark.offset + end, number), raw, self._encoding))
            start = end
        return lines

    def _blank_lines(self, data: bytearray) -> str:
        """Those that it begins with."""
        space = _BLANK.match(data.decode(self._encoding, "replace"))
        assert space
        return space[0][: space[0].rfind(self._newline.decode(self._encoding)) + 1]

    def _end(self, data: bytearray, start: int) -> int:
        """Of the first newline from `start` on, or 0."""
        at, width = start - 1, len(self._newline)
        while (at := data.find(self._newline, at + 1)) >= 0:
            if at % width == 0:  # Or else it is the halves of two characters.
                return at + width
        return 0


def _form_of(start: bytes) -> tuple[str, bytes]:
    """Its encoding, named so that no line needs a byte order mark, and its newline. May raise BadLine."""
    for magic, message in _OTHER_FORMS.items():
        if start.removeprefix(codecs.BOM_UTF8).startswith(magic):
            raise BadLine("invalid_json_line", message, 1)
    encoding = json.detect_encoding(start).removesuffix("-sig")
    if encoding in ("utf-16", "utf-32"):
        encoding += "-le" if start.startswith(codecs.BOM_UTF16_LE) else "-be"
    text = start.decode(encoding, "replace")
    return encoding, ("\r" if "\n" not in text and "\r" in text[:-1] else "\n").encode(encoding)
