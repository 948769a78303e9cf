"""Jobs as processes on this machine, each attempt under a supervisor."""

import asyncio
import errno
import logging
import math
import os
import re
import shutil
import stat
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from subprocess import Popen
from typing import TypeVar

import psutil

from yourturn.core.jobs.job import Cause, Ending
from yourturn.jobs.executors.base import Attempt, Executor, Launch
from yourturn.jobs.executors.local_log import read_log
from yourturn.jobs.executors.supervised import Supervised
from yourturn.jobs.supervisor import tree
from yourturn.jobs.supervisor.files import JobFolder, Plan, Record, boot_id

log = logging.getLogger(__name__)
T = TypeVar("T")

RETRY_S = 1.0
_SHORTAGES = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EMFILE, errno.ENFILE, errno.EAGAIN, errno.ENOMEM}
_TORCHRUN = re.compile(r"\btorchrun\b|\btorch\.distributed\.(run|launch)\b|\baccelerate launch\b")
_TORCHRUN_WAITS_S = 30


class LocalExecutor(Executor):
    """Other users must be able to pass through the folders above `folder`, to reach their checkpoints."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        # One thread takes the locks, in the order of the calls. It alone touches the three tables below.
        self._thread = ThreadPoolExecutor(1, "executor")
        self._children: dict[Attempt, Popen[bytes]] = {}
        self._put_off: dict[Attempt, Launch] = {}
        self._never_ran: dict[Attempt, Record] = {}
        self._removing = asyncio.Lock()

    async def start(self, launch: Launch) -> None:
        await self._in_turn(self._start, launch)

    async def wait(self, attempt: Attempt) -> Ending:
        supervised = self._supervised(attempt)
        last_words = ""
        while True:
            try:
                if record := await self._in_turn(self._look, attempt):
                    return await self._ending(attempt, record, last_words)
                last_words += await supervised.gone()
            except OSError as error:
                if error.errno not in _SHORTAGES:
                    raise
                await asyncio.sleep(RETRY_S)

    async def stop(self, attempt: Attempt, *, preempt: bool) -> None:
        while True:
            try:
                return await self._in_turn(self._stop, attempt, preempt)
            except OSError as error:
                if error.errno not in _SHORTAGES:
                    raise
                await asyncio.sleep(RETRY_S)

    def log(self, job_id: str, *, follow: bool) -> AsyncIterator[bytes]:
        return read_log(self._job_folder(job_id).log, follow=follow)

    async def processes(self, attempt: Attempt) -> set[int]:
        supervisor = await self._in_turn(Supervised.supervisor, self._supervised(attempt))
        return set(await asyncio.to_thread(tree.descendants, supervisor)) if supervisor else set()

    async def forget(self, job_id: str) -> None:
        await self._in_turn(self._forget, job_id)
        async with self._removing:  # Checkpoints can be large.
            await asyncio.to_thread(_remove, self._job_folder(job_id).path)

    def _start(self, launch: Launch) -> None:
        attempt = launch.attempt
        if attempt in self._never_ran:
            return
        supervised = self._supervised(attempt)
        try:
            if child := supervised.start(_plan(launch, supervised.folder)):
                self._children[attempt] = child
        except OSError as error:
            if error.errno in _SHORTAGES:  # Failing it would fail every waiting job in turn.
                if attempt not in self._put_off:
                    log.warning("Job %s will start once there is room: %s.", attempt.job_id, error)
                self._put_off[attempt] = launch
                return
            self._rule_out(attempt, Cause.CANNOT_START, 126, f"its supervisor could not be started: {error}")
        self._put_off.pop(attempt, None)

    def _stop(self, attempt: Attempt, preempt: bool) -> None:
        if not self._supervised(attempt).order(preempt=preempt):
            self._put_off.pop(attempt, None)
            self._rule_out(attempt, Cause.STOPPED)

    def _look(self, attempt: Attempt) -> Record | None:
        """Its record, once no supervisor has it or ever will."""
        if launch := self._put_off.get(attempt):
            self._start(launch)
            if attempt in self._put_off:
                raise OSError(errno.ENOSPC, "no room to start")
        if attempt in self._never_ran:
            return self._never_ran[attempt]
        if (record := self._supervised(attempt).record()) is None:
            return None
        if child := self._children.pop(attempt, None):
            child.wait()
        if record.blank:
            self._rule_out(attempt, Cause.LOST, detail="its supervisor ended before starting it")
        return self._never_ran.get(attempt, record)

    def _rule_out(
        self, attempt: Attempt, cause: Cause, code: int | None = None, detail: str | None = None
    ) -> None:
        """End an attempt if it has not been started, so that it never is."""
        supervised = self._supervised(attempt)
        record = Record(cause=cause, exit_code=code, detail=detail, at=time.time())
        if attempt not in self._never_ran and (found := supervised.record()) and found.blank:
            self._never_ran[attempt] = record
            with suppress(OSError):
                supervised.seal(record)

    async def _ending(self, attempt: Attempt, record: Record, last_words: str) -> Ending:
        if last_words:
            log.error("The supervisor of job %s failed:\n%s", attempt.job_id, last_words.rstrip())
        # Only whether it is there: the job decides what that name leads to.
        finished = self._job_folder(attempt.job_id).finished(attempt.number)
        said_finished = await self._in_turn(os.path.lexists, finished)
        if record.cause:
            return Ending(Cause(record.cause), record.exit_code, said_finished, record.detail, record.at)
        if record.boot != boot_id():
            return Ending(Cause.LOST, None, said_finished, "the machine restarted", psutil.boot_time())
        pause_s = 0.005
        while record.mark and (left := await asyncio.to_thread(tree.marked, record.mark)):
            tree.kill(left)
            await asyncio.sleep(pause_s := min(2 * pause_s, RETRY_S))
        return Ending(Cause.LOST, None, said_finished, "its supervisor was killed")

    def _forget(self, job_id: str) -> None:
        self._never_ran = {key: record for key, record in self._never_ran.items() if key.job_id != job_id}

    def _supervised(self, attempt: Attempt) -> Supervised:
        return Supervised(self._job_folder(attempt.job_id), attempt.number)

    def _job_folder(self, job_id: str) -> JobFolder:
        if not re.fullmatch(r"[\w-]+", job_id, re.ASCII):
            raise ValueError(f"{job_id!r} is not a job's id")
        return JobFolder(self._folder / job_id)

    async def _in_turn(self, function: Callable[..., T], *args: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, *args)


def _plan(launch: Launch, folder: JobFolder) -> Plan:
    defaults = {
        "PYTHONUNBUFFERED": "1",  # Into a pipe, Python would hold its output back, and lose it when killed.
        "TORCH_ELASTIC_SHUTDOWN_TIMEOUT": str(math.ceil(min(launch.grace_s, 1e9))),
    }
    ours = {
        "YOURTURN_CHECKPOINT_DIR": str(folder.checkpoints),
        "YOURTURN_FINISHED_FILE": str(folder.finished(launch.attempt.number)),
        "YOURTURN_SIGNAL": launch.signal,
    }
    warnings = []
    if launch.grace_s > _TORCHRUN_WAITS_S and _TORCHRUN.search(" ".join(launch.command)):
        warnings.append(
            f"Before torch 2.12, torchrun kills its workers {_TORCHRUN_WAITS_S} s after the signal, "
            f"although this job's grace is {launch.grace_s:g} s."
        )
    return Plan(
        folder=str(folder.path),
        command=list(launch.command),
        env={**defaults, **launch.env, **ours},
        workdir=launch.workdir,
        unix_user=launch.unix_user,
        signal=launch.signal,
        grace_s=launch.grace_s,
        time_limit_s=launch.time_limit_s,
        max_log_bytes=launch.max_log_bytes,
        warnings=warnings,
    )


def _remove(folder: Path) -> None:
    """`rmtree` follows no link, even one that is swapped in as it works."""
    try:
        if os.geteuid() != 0:  # Only root can empty a read-only folder.
            for parent, names, _ in os.walk(folder):
                for path in (Path(parent, name) for name in names):
                    if not path.is_symlink():
                        with suppress(OSError):
                            path.chmod(stat.S_IRWXU)
        shutil.rmtree(folder)
    except FileNotFoundError:
        pass
    except (OSError, RecursionError) as error:
        log.warning("Could not remove %s: %r. Remove it by hand.", folder, error)
