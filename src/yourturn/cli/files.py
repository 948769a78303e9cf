"""The files that a command is told to write."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from yourturn.types.errors import ConfigError


@contextmanager
def writing(flag: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConfigError(f"--{flag}: cannot write {path}: {error.strerror}.") from None


def check_writable(flag: str, path: Path, taken: Iterable[Path | None]) -> None:
    """Before the work, which may take minutes. `taken` are the command's other files."""
    with writing(flag, path):
        existed = path.exists()
        for other in filter(None, taken):
            if path.resolve() == other.resolve() or (existed and other.exists() and path.samefile(other)):
                problem = "is also an input or another output, and would be lost"
                raise ConfigError(f"--{flag}: {path} {problem}. Choose another name.")
        path.open("a").close()
        if not existed:
            path.resolve().unlink()
