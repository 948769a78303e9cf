"""The only way by which the report reaches a terminal. What it is given stays text, on its own line."""

import textwrap

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from yourturn.types.names import printable

_WIDEST = 110
_LABEL = 9


class Screen:
    """Prose is wrapped only for a person, so that a pipe can search it. Commands and tables never are."""

    def __init__(self) -> None:
        self._console = Console(soft_wrap=True)

    def gap(self) -> None:
        self._console.print()

    def heading(self, title: str, subject: str = "", style: str = "bold") -> None:
        self.gap()
        self._line((title + (": " if subject else ""), style), (subject, "bold"))

    def say(self, text: str, indent: int = 0, style: str = "") -> None:
        for line in self._wrap(text, indent):
            self._line((" " * indent + line, style))

    def field(self, label: str, text: str, style: str = "dim", width: int = _LABEL) -> None:
        for line in self._wrap(text, 2 + width):
            self._line((f"  {label:{width if line else 0}}", style), (line, ""))
            label = ""

    def fields(self, label: str, texts: list[str]) -> None:
        for place, text in enumerate(texts):
            self.field("" if place else label, text)

    def verbatim(self, lines: list[str]) -> None:
        for line in lines:
            self._line((" " * (2 + _LABEL) + line, "cyan"))

    def table(self, headers: list[str], rows: list[list[str]]) -> None:
        lines = [headers, *([self._text(cell) for cell in row] for row in rows)]
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            cells = (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
            self._line(("  " + "  ".join(cells).rstrip(), "dim" if line is headers else ""))

    def _wrap(self, text: str, indent: int) -> list[str]:
        if not self._console.is_terminal:
            return [text]
        width = max(20, min(self._console.width, _WIDEST) - indent)
        return textwrap.wrap(self._text(text), width, break_long_words=False, break_on_hyphens=False) or [""]

    def _line(self, *parts: tuple[str, str]) -> None:
        self._console.print(Text.assemble(*((self._text(text), style) for text, style in parts)))

    def _text(self, text: str) -> str:
        encoding = self._console.encoding
        return printable(text).encode(encoding, "replace").decode(encoding)
