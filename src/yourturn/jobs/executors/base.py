"""What the runner asks of an executor."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from yourturn.core.jobs.job import Ending


class Attempt(NamedTuple):
    job_id: str
    number: int  # From 1.


@dataclass(frozen=True, kw_only=True)
class Launch:
    """`env` is the whole environment, less the checkpoint variables, which the executor adds."""

    attempt: Attempt
    command: Sequence[str]
    env: Mapping[str, str]
    workdir: str | None
    unix_user: str
    signal: str
    grace_s: float
    time_limit_s: float | None
    max_log_bytes: int
    umask: int | None = None  # None leaves the server's.


class Executor(ABC):
    """Attempts outlive the server. Every method is safe to repeat, and none blocks the event loop.

    `OSError` means a shortage that may pass, such as a full disk: repeat the call later.
    """

    @abstractmethod
    async def start(self, launch: Launch) -> None:
        """Make sure that this attempt has been started, exactly once, even if a server died doing so.

        A failure to start is reported by `wait`.
        """

    @abstractmethod
    async def wait(self, attempt: Attempt) -> Ending:
        """Return once no process of the attempt is left. It may have been started by an earlier server.

        One that was neither started nor stopped is lost, and will not be started.
        """

    @abstractmethod
    async def stop(self, attempt: Attempt, *, preempt: bool) -> None:
        """Have its main process signalled and all of it killed after the grace, or keep it from starting."""

    @abstractmethod
    def log(self, job_id: str, *, follow: bool) -> AsyncIterator[bytes]:
        """The output of all attempts so far.

        With `follow` it goes on until the reader stops, and yields `b""` whenever it has caught up.
        """

    @abstractmethod
    async def processes(self, attempt: Attempt) -> set[int]: ...

    @abstractmethod
    async def forget(self, job_id: str) -> None:
        """Remove all that is kept of a job that has ended: logs, records and checkpoints."""
