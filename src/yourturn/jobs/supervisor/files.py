"""What a server and a supervisor tell each other. The supervisor may be of an older version."""

import json
import os
from pathlib import Path
from typing import NamedTuple

STOP, PREEMPT = b"s", b"p"

_RECORD_BYTES = 4096
_DETAIL_LETTERS = 280  # JSON takes up to 12 bytes for one.


class Plan(NamedTuple):
    """It holds the job's secrets, so it is handed over in memory."""

    folder: str
    command: list[str]
    env: dict[str, str]
    workdir: str | None
    unix_user: str
    signal: str
    grace_s: float
    time_limit_s: float | None
    max_log_bytes: int
    warnings: list[str]
    umask: int | None = None


class JobFolder(NamedTuple):
    """All of it is the server's, but for `checkpoints`."""

    path: Path

    @property
    def log(self) -> Path:
        return self.path / "log"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    def record(self, attempt: int) -> Path:
        """Also the lock. The supervisor is born holding it."""
        return self.path / f"{attempt}.record"

    def orders(self, attempt: int) -> Path:
        """A named pipe: the supervisor's standard input."""
        return self.path / f"{attempt}.orders"

    def lifeline(self, attempt: int) -> Path:
        """A named pipe: the supervisor's standard output and error. It closes when the supervisor is gone."""
        return self.path / f"{attempt}.lifeline"

    def finished(self, attempt: int) -> Path:
        return self.checkpoints / f".finished-{attempt}"


class Record(NamedTuple):
    """An attempt has been started once it has a `supervisor`, and is over once it has a `cause`."""

    supervisor: int | None = None
    boot: str | None = None
    mark: int | None = None
    cause: str | None = None
    exit_code: int | None = None
    detail: str | None = None
    at: float | None = None

    @classmethod
    def read(cls, fd: int) -> "Record":
        try:
            fields = json.loads(os.pread(fd, _RECORD_BYTES, 0).strip(b"\0 \n") or b"{}")
        except ValueError:
            return cls(cause="lost", detail="the record of how it ended is damaged")
        return cls(**{name: fields.get(name) for name in cls._fields})

    @property
    def blank(self) -> bool:
        return self.supervisor is None and self.cause is None

    def write(self, fd: int) -> None:
        """Always the same size, so that only the first write needs room on the disk."""
        fields = self._asdict() | {"detail": self.detail and self.detail[:_DETAIL_LETTERS]}
        rest = json.dumps(fields).encode().ljust(_RECORD_BYTES - 1) + b"\n"
        while rest:
            rest = rest[os.pwrite(fd, rest, _RECORD_BYTES - len(rest)) :]


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
