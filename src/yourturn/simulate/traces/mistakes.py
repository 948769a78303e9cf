"""What is wrong with a trace. `open_trace` adds the file's name."""


class Mistake(Exception):
    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(f": {problem}" if line is None else f", line {line}: {problem}")


def bad_cell(line: int, column: str, text: str, problem: str) -> Mistake:
    if not text.strip():
        return Mistake(f"{quote(column)} is empty. Fill it in, or remove the row.", line)
    advice = "" if ". " in problem else " Correct it, or remove the row."
    return Mistake(f"{quote(text.strip())} in {quote(column)} {problem.rstrip('.')}.{advice}", line)


def quote(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:40] + "...")


def listing(names: list[str]) -> str:
    return ", ".join(map(quote, names[:12])) + (", ..." if len(names) > 12 else "")
