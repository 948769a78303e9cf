"""Printing. Names come from users, so they are shown as text, never as markup or escape codes."""

from collections.abc import Iterable, Sequence

import msgspec

from yourturn.types.tickets import TicketView
from yourturn.types.units import show_duration


def print_json(value: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(value)).decode())


def plain(value: object) -> str:
    return "-" if value is None else "".join(c if c.isprintable() else "?" for c in str(value))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns are never cut or wrapped, so that ids can be copied and lines searched."""
    from rich.cells import cell_len

    lines = [list(headers), *([plain(cell) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        print("  ".join(cells).rstrip())


def expected_start(ticket: TicketView) -> str:
    if ticket.eta_s is None or ticket.eta_max_s is None:
        return "unknown"
    return f"{show_duration(ticket.eta_s)} to {show_duration(ticket.eta_max_s)}"
