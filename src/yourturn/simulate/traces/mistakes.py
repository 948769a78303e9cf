"""What is wrong with a trace. `open_trace` adds the file's name."""


class Mistake(Exception):
    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(f": {problem}" if line is None else f", line {line}: {problem}")


def quote(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:40] + "...")


def listing(names: list[str]) -> str:
    return ", ".join(map(quote, names[:12])) + (", ..." if len(names) > 12 else "")
