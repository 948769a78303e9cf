"""The jobs in memory, and their way to the store and back. A change is tried until it has been saved."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

import sqlalchemy as sa

from yourturn.jobs.request import parse_id
from yourturn.jobs.slices import in_slices
from yourturn.jobs.submission import ACTIVE, Entry, Member, Submission
from yourturn.jobs.tickets import ticket_of
from yourturn.store import jobs as stored
from yourturn.store.database import cause
from yourturn.store.job_history import JobHistory, Whose
from yourturn.store.jobs import AttemptRow, Closing, JobStore
from yourturn.store.writer import Writer
from yourturn.types.errors import Refused
from yourturn.types.reasons import Code

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

RETRY_S = 1.0
_BATCH = 250


class Book:
    """A submission is in `open` until it has ended and that has been saved."""

    def __init__(self, database: sa.Engine, writer: Writer, now: Callable[[], float]) -> None:
        self.store, self.history, self.writer = JobStore(database), JobHistory(database), writer
        self.open: dict[int, Submission] = {}
        self.trouble: Refused | None = None  # Why changes are not being saved.
        self._now = now
        self._unsaved: OrderedDict[Member, None] = OrderedDict()
        self._saving: set[Member] = set()
        self._attempts: dict[Member, list[AttemptRow]] = {}
        self._tried = asyncio.Event()
        self._saver: asyncio.Task[None] | None = None
        self._closing = False
        self._thread = ThreadPoolExecutor(1, "jobs")

    async def find(self, job_id: str, whose: Whose, *, with_siblings: bool = False) -> Entry | None:
        if not (wanted := parse_id(job_id)):
            return None
        submission = self.open.get(wanted.submission)
        if submission is None:
            loaded = await self.read(self._load, wanted.submission, None if with_siblings else wanted.member)
            # One that is open only in the store has yet to be acknowledged.
            submission = self.open.get(wanted.submission, loaded if loaded and loaded.ended else None)
        if submission is None or not whose.covers(submission.owner):
            return None
        if wanted.member is None:
            return Entry.whole(submission)
        job = submission.members.get(wanted.member)
        return Entry(submission, job) if job and submission.is_array else None

    async def read(self, query: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            call = partial(query, *args, **kwargs)
            return await asyncio.get_running_loop().run_in_executor(self._thread, call)
        except sa.exc.SQLAlchemyError as error:
            log.error("Cannot read the jobs: %s.", cause(error))
            raise Refused(Code.INTERNAL_ERROR, "The server cannot read its jobs. See its log.") from None

    def changed(self, job: Member, ended: AttemptRow | None = None) -> None:
        if ended:
            self._attempts.setdefault(job, []).append(ended)
        if job not in self._unsaved:
            self._unsaved[job] = None
            job.submission.unsaved += 1
        if ended or job.state in ACTIVE:  # A start should not wait for the cancelling of a whole array.
            self._unsaved.move_to_end(job, last=False)
        self._saver = self._saver or asyncio.create_task(self._keep_saving())

    def is_saved(self, job: Member) -> bool:
        return job not in self._unsaved and job not in self._saving

    async def saved(self, job: Member) -> None:
        """However long that takes."""
        while not self.is_saved(job):
            await self._tried.wait()

    async def flush(self, jobs: Iterable[Member] | None = None) -> bool:
        """Whether these, or else all, are saved. It does not wait for a disk that is failing."""
        async for job in in_slices([*self._saving, *self._unsaved] if jobs is None else jobs):
            while not self.is_saved(job):
                if self.trouble:
                    return False
                await self._tried.wait()
        return True

    async def close(self) -> None:
        self._closing = True
        if self._saver:
            await self._saver
        if self._unsaved:
            log.error("Stopping with changes to jobs unsaved. They go back to how they were last saved.")
        self._thread.shutdown()

    def _load(self, submission: int, member: int | None) -> Submission | None:
        found = self.store.find(submission, member)
        return Submission.load(found) if found else None

    async def _keep_saving(self) -> None:
        while self._unsaved:
            await self._save_some()
            self._tried.set()
            self._tried = asyncio.Event()
            if self.trouble:
                if self._closing:
                    break
                await asyncio.sleep(RETRY_S)
        self._saver = None

    async def _save_some(self) -> None:
        """An attempt's end is saved with its job, and a submission's end with the last of its jobs."""
        jobs = [self._unsaved.popitem(last=False)[0] for _ in range(min(_BATCH, len(self._unsaved)))]
        self._saving = set(jobs)
        for job in jobs:
            job.submission.unsaved -= 1
        attempts = {job: self._attempts.pop(job) for job in jobs if job in self._attempts}
        over = [one for one in {job.submission for job in jobs} if one.ended and not one.unsaved]
        now = self._now()
        change = partial(
            stored.save,
            rows=[job.row() for job in jobs],
            ended=[attempt for theirs in attempts.values() for attempt in theirs],
            closings=[Closing(one.id, now, ticket_of(Entry.whole(one), now)) for one in over],
        )
        try:
            await self.writer.commit(change)
        except Refused as refusal:
            if not self.trouble:
                log.error("%s Running jobs go on, and no other starts until then.", refusal)
            self.trouble = refusal
            for job in jobs:
                self.changed(job)
            for job, theirs in attempts.items():
                self._attempts[job] = theirs + self._attempts.get(job, [])
        else:
            if self.trouble:
                log.info("Jobs are being saved again.")
            self.trouble = None
            for submission in over:
                if submission.ended and not submission.unsaved:  # It may have been retried meanwhile.
                    self.open.pop(submission.id, None)
        self._saving = set()
