"""Standard error, written by a thread, so that a reader who stalls cannot stall the event loop."""

import logging
import os
import threading
import time
from collections import deque

_MOST_LINES = 20_000
_MOST_TICKET_LINES = 19_000  # The rest is kept for warnings.
_PAUSE_S = 0.02  # Each wake-up takes the GIL from the event loop, so lines are written in batches.
_FLUSH_S = 1.0


class Outlet(logging.Handler):
    """When its buffer is full, new lines are dropped and counted. Until it is opened, it takes none."""

    def __init__(self) -> None:
        super().__init__()
        self.is_open = False
        self._lines: deque[bytes | threading.Event] = deque()
        self._news = threading.Event()
        self._refused = self._unwritten = 0

    @property
    def dropped(self) -> int:
        return self._refused + self._unwritten

    def open(self, descriptor: int) -> None:
        if not self.is_open:
            self.is_open = True
            threading.Thread(target=self._keep_writing, args=[descriptor], name="log", daemon=True).start()

    def put(self, line: bytes, most: int = _MOST_TICKET_LINES) -> None:
        if len(self._lines) >= most:
            self._refused += 1
        elif self.is_open:
            self._lines.append(line)
            if not self._news.is_set():
                self._news.set()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self.put(self.format(record).encode(errors="backslashreplace"), _MOST_LINES)
        except Exception:
            self.handleError(record)

    def flush(self) -> None:
        """Wait, briefly, for what has been put so far. `logging` calls this when the process exits."""
        if self.is_open:
            self._lines.append(written := threading.Event())
            self._news.set()
            written.wait(_FLUSH_S)

    def _keep_writing(self, descriptor: int) -> None:
        while self._news.wait():
            self._news.clear()
            batch = [self._lines.popleft() for _ in range(len(self._lines))]
            self._write(descriptor, b"".join(line + b"\n" for line in batch if isinstance(line, bytes)))
            for waiter in batch:
                if isinstance(waiter, threading.Event):
                    waiter.set()
            time.sleep(_PAUSE_S)  # noqa: TID251

    def _write(self, descriptor: int, data: bytes) -> None:
        """Not through `sys.stderr`, whose lock a stalled write would hold."""
        while data:
            try:
                data = data[os.write(descriptor, data) :]
            except BlockingIOError:
                time.sleep(_PAUSE_S)  # noqa: TID251
            except OSError:
                self._unwritten += data.count(b"\n")
                return


STDERR = Outlet()  # `yourturn serve` opens it.
