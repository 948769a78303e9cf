"""JSON Lines as people save it, read a slice at a time from any mark."""

import codecs
import json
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
            if not text:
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
        """Some lines, blank ones too. There are none only at the end. Raises BadLine for one too long."""
        if not self._encoding:
            self._encoding, self._newline = _form_of(await self._shelf.piece(self._file_id, 0))
        data, ends = bytearray(), list[int]()
        while not ends and len(data) <= longest:
            if not (piece := await self._shelf.piece(self._file_id, mark.offset + len(data))):
                ends = [len(data)] if data else []
                break
            searched = len(data)
            data += piece
            ends = self._ends(data, searched, most)
        if (ends[0] if ends else len(data)) > longest:
            message = f"The line is over {show_size(longest)} (requests.max_body). {_SHAPE}"
            raise BadLine("too_large", message, mark.line + 1)
        return [
            Line(Mark(mark.offset + end, number), bytes(data[start:end]), self._encoding)
            for number, (start, end) in enumerate(zip([0, *ends], ends, strict=False), mark.line + 1)
        ]

    def _ends(self, data: bytearray, start: int, most: int) -> list[int]:
        ends, width = list[int](), len(self._newline)
        at = max(-1, start - width)
        while len(ends) < most and (at := data.find(self._newline, at + 1)) >= 0:
            if at % width == 0:  # Or else it is the halves of two characters.
                ends.append(at + width)
        return ends


def _form_of(start: bytes) -> tuple[str, bytes]:
    """Its encoding, named so that no line needs a byte order mark, and its newline."""
    encoding = json.detect_encoding(start).removesuffix("-sig")
    if encoding in ("utf-16", "utf-32"):
        encoding += "-le" if start.startswith(codecs.BOM_UTF16_LE) else "-be"
    text = start.decode(encoding, "replace")
    return encoding, ("\r" if "\n" not in text and "\r" in text[:-1] else "\n").encode(encoding)
