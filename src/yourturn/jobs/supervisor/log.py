"""Writing a job's log: the output of all its attempts, in pieces named by their offset in that output.

Over the cap, the oldest pieces after the first are deleted. What a full disk will not take is skipped.
Either leaves a gap between two pieces, from which a reader knows how much is missing.
"""

import os
from contextlib import suppress
from pathlib import Path

_PIECES = 8


def offsets(folder: Path) -> list[int]:
    try:
        return sorted(int(path.name) for path in folder.iterdir() if path.name.isdecimal())
    except FileNotFoundError:
        return []


class Log:
    def __init__(self, folder: Path, max_bytes: int) -> None:
        self.skipped_bytes = 0
        self._folder = folder
        self._max_bytes = max_bytes
        self._piece_bytes = max(1, max_bytes // _PIECES)
        self._sizes = {offset: self._path(offset).stat().st_size for offset in offsets(folder)}
        self._last = max(self._sizes, default=0)
        self._end = self._last + self._sizes.get(self._last, 0)
        self._fd: int | None = None
        self._in_a_line = False

    def write(self, output: bytes) -> None:
        """Never fails."""
        self._in_a_line = not output.endswith(b"\n")
        rest = memoryview(output)
        try:
            while rest:
                fd = self._open_piece()
                written = os.write(fd, rest[: self._piece_bytes - self._sizes[self._last]])
                self._sizes[self._last] += written
                self._end += written
                rest = rest[written:]
        except OSError:
            self._end += len(rest)
            self.skipped_bytes += len(rest)
            with suppress(OSError):
                self._open_piece()  # An empty piece shows the gap, should nothing follow.

    def note(self, text: str) -> None:
        self.write(b"\n" * self._in_a_line + f"[yourturn] {text}\n".encode(errors="replace"))

    def _open_piece(self) -> int:
        size = self._sizes.get(self._last)
        if size is None or size >= self._piece_bytes or self._last + size != self._end:
            if self._fd is not None:
                os.close(self._fd)
                self._fd = None
            self._trim()
            if size == 0:
                self._path(self._last).rename(self._path(self._end))
                del self._sizes[self._last]
            else:
                self._path(self._end).touch(0o600)
            self._last = self._end
            self._sizes[self._last] = 0
        if self._fd is None:
            self._fd = os.open(self._path(self._last), os.O_WRONLY | os.O_APPEND)
        return self._fd

    def _trim(self) -> None:
        for offset in list(self._sizes)[1:-1]:
            if sum(self._sizes.values()) + self._piece_bytes <= self._max_bytes:
                return
            self._path(offset).unlink(missing_ok=True)
            del self._sizes[offset]

    def _path(self, offset: int) -> Path:
        return self._folder / str(offset)
