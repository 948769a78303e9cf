"""A file as text that can be read more than once, whatever its encoding and compression."""

import codecs
import gzip
import io
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from yourturn.simulate.traces.mistakes import Mistake

LONGEST_RECORD = 16 * 1024 * 1024

_SPREADSHEET = "Save the sheet as CSV, or unpack the archive."
_NOT_TEXT = {
    b"PK\x03\x04": f"this is a spreadsheet (.xlsx, .ods) or a zip archive. {_SPREADSHEET}",
    b"\xd0\xcf\x11\xe0": "this is a spreadsheet (.xls). Save the sheet as CSV.",
    b"PAR1": "this is a Parquet file. Convert it to CSV or JSON Lines.",
    b"SQLite format 3": "this is a database. `yourturn export` writes a server's history as a trace.",
    b"BZh": "this is compressed with bzip2. Unpack it, or use gzip.",
    b"\xfd7zXZ": "this is compressed with xz. Unpack it, or use gzip.",
    b"\x28\xb5\x2f\xfd": "this is compressed with zstd. Unpack it, or use gzip.",
}
# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


class Source:
    def __init__(self, path: Path, scratch: Path) -> None:
        self._path = path if str(path) != "-" and path.is_file() else _copy(path, scratch / "input")
        with self._path.open("rb") as file:
            self._is_gzip = file.read(2) == b"\x1f\x8b"
        self.encoding = self._find_encoding()

    @contextmanager
    def open(self) -> Iterator[tuple[TextIO, Callable[[], float]]]:
        """The text, and a function that tells what fraction of it has been read."""
        size = self._path.stat().st_size
        with self._open_bytes() as (raw, data):
            # A stray byte matters only in a cell that is used, where it is reported with its line.
            errors = "surrogateescape" if self.encoding in ("utf-8-sig", "cp1252") else "replace"
            with io.TextIOWrapper(data, self.encoding, errors) as text:
                yield text, lambda: min(1.0, raw.tell() / size)

    @contextmanager
    def _open_bytes(self) -> Iterator[tuple[io.BufferedReader, io.BufferedReader | gzip.GzipFile]]:
        with self._path.open("rb") as raw:
            yield raw, gzip.GzipFile(fileobj=raw) if self._is_gzip else raw

    def _find_encoding(self) -> str:
        with self._open_bytes() as (_, data):
            chunk = data.read(1 << 20)
            if encoding := _encoding_by_start(chunk[:1024]):
                return encoding
            decoder = codecs.getincrementaldecoder("utf-8")()
            try:
                while chunk:
                    decoder.decode(chunk)
                    chunk = data.read(1 << 20)
                decoder.decode(b"", final=True)
            except UnicodeDecodeError:
                return "cp1252"
        return "utf-8-sig"


def lines(text: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: text.readline(LONGEST_RECORD), ""), 1):
        if len(line) == LONGEST_RECORD:
            raise Mistake("the line is over 16 MiB long. Put each row on a line of its own.", number)
        yield line


def _encoding_by_start(start: bytes) -> str | None:
    if not start:
        raise Mistake("it is empty. A trace has one request or job a line.")
    for magic, problem in _NOT_TEXT.items():
        if start.startswith(magic):
            raise Mistake(problem)
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 3 and min(even, odd) < len(start) / 50:
        return "utf-16-be" if even > odd else "utf-16-le"
    if even + odd > len(start) / 20:
        raise Mistake("this is not text. Give a CSV or JSON Lines file, plain or in gzip.")
    return None


def _copy(path: Path, to: Path) -> Path:
    """A pipe can be read only once."""
    with to.open("wb") as copy:
        if str(path) != "-":
            with path.open("rb") as pipe:
                shutil.copyfileobj(pipe, copy)
        elif sys.stdin is None or sys.stdin.isatty():
            raise Mistake("nothing is piped in. Pipe a trace in, or name a file.")
        else:
            shutil.copyfileobj(sys.stdin.buffer, copy)
    return to
