"""Printing. Names come from users, so they are shown as text, never as markup or escape codes."""

import csv
import io
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

import msgspec

from yourturn.types.errors import YourturnError
from yourturn.types.names import printable


def print_json(value: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(value)).decode())


def print_json_lines(values: Iterable[object], *, flush: bool = False) -> None:
    with data_output() as output:
        for value in values:
            print(msgspec.json.encode(value).decode(), file=output, flush=flush)


def print_bytes(pieces: Iterable[bytes]) -> None:
    with data_output() as output:
        for piece in pieces:
            output.buffer.write(piece)
            output.buffer.flush()


def print_csv(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with data_output() as output:
        writer = csv.writer(output, lineterminator="\n")
        writer.writerow(headers)
        writer.writerows(map(_csv_cell, row) for row in rows)


def _csv_cell(value: object) -> object:
    if isinstance(value, bool):
        return "true" if value else "false"
    # A spreadsheet would run it as a formula. A leading ' gets one too, so that readers can undo this.
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "'")) else value


@contextmanager
def data_output() -> Iterator[TextIO]:
    """Standard output for a file or a pipe: UTF-8 in any locale, and a reader may leave early."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        yield sys.stdout
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or Python flushes again at exit.
        if not isinstance(error, BrokenPipeError):
            raise YourturnError(f"Cannot write the output: {error.strerror}. It is incomplete.") from None


def plain(value: object) -> str:
    return "-" if value is None else printable(str(value))


def tell(*lines: str) -> None:
    """For the person at the terminal, and not for a script that reads the output."""
    for line in lines:
        print(printable(line), file=sys.stderr, flush=True)


def warn(*warnings: str) -> None:
    tell(*(f"Warning: {warning}" for warning in warnings))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns are never cut or wrapped, so that ids can be copied and lines searched."""
    lines = [list(headers), *([plain(cell) for cell in row] for row in rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (cell + " " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True))
        print("  ".join(cells).rstrip())


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
