"""Drives the job scheduler from the event loop, saves what it changes, and wakes whoever waits on a job."""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakValueDictionary

from yourturn.core.jobs.job import Ending
from yourturn.core.jobs.scheduler import JobScheduler
from yourturn.jobs.book import Book
from yourturn.jobs.submission import Member, Submission
from yourturn.store.jobs import AttemptRow
from yourturn.types.reasons import Reason


class JobDispatcher:
    """`listeners` hear of every change to a job, and `on_end` of each job's end, once."""

    def __init__(
        self,
        scheduler: JobScheduler,
        book: Book,
        now: Callable[[], float],
        on_end: Callable[[Member], None],
        after_pass: Callable[[], None],
    ) -> None:
        self.scheduler, self.now = scheduler, now
        self.listeners: list[Callable[[Member], None]] = []
        self.running = False
        self._book, self._on_end, self._after_pass = book, on_end, after_pass
        self._news: WeakValueDictionary[Submission, asyncio.Event] = WeakValueDictionary()
        self._soon: asyncio.Handle | None = None
        self._later: asyncio.TimerHandle | None = None

    def start(self) -> None:
        self.running = True
        self._advance()

    def stop(self) -> None:
        """No job starts after this, and those who wait for news are woken to see that."""
        self.running = False
        for news in list(self._news.values()):
            news.set()

    def nudge(self) -> None:
        """Reports that come together share one pass. It has been made after the caller's next pause."""
        self._soon = self._soon or asyncio.get_running_loop().call_soon(self._advance)

    def changed(self, job: Member, ended: AttemptRow | None = None) -> None:
        if job.submission.members.get(job.index) is not job:  # A retry has taken its place.
            return
        if job.submission.file(job) and job.ended:
            self._on_end(job)
        self._book.changed(job, ended)
        self.tell(job)

    def tell(self, job: Member) -> None:
        """Of a job that is as it was saved."""
        for listener in self.listeners:
            listener(job)
        if news := self._news.pop(job.submission, None):
            news.set()

    def cancel(self, job: Member, reason: Reason | None = None) -> None:
        if not job.ended:
            self.scheduler.cancel(job, self.now(), reason)
            self.changed(job)
            self.nudge()

    def ended(self, job: Member, ending: Ending) -> None:
        assert job.started_at is not None
        now = self.now()
        at = max(job.started_at, min(ending.at or now, now))  # The ending is by another process's clock.
        attempt = AttemptRow(
            job.submission.id, job.index, job.attempts, job.user, job.team, job.milli_gpus, job.started_at, at
        )
        job.used_s += at - job.started_at
        self.scheduler.ended(job, ending._replace(at=at), now)
        self.changed(job, attempt)
        self.nudge()

    async def news(self, submission: Submission, timeout_s: float) -> None:
        """Wait for a change to one of its jobs."""
        news = self._news.setdefault(submission, asyncio.Event())
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await news.wait()

    def _advance(self) -> None:
        self._soon = None
        if self._later:
            self._later.cancel()
        if not self.running:
            return
        for job in self.scheduler.advance(self.now()):
            assert isinstance(job, Member)
            self.changed(job)
        self._after_pass()
        if self.scheduler.due_at < math.inf:
            pause_s = max(0.001, self.scheduler.due_at - self.now())
            self._later = asyncio.get_running_loop().call_later(pause_s, self._advance)
