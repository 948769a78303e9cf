"""The files in the store: writing, reading and erasing them, and what they count for in the quota."""

from collections import Counter
from contextlib import suppress
from functools import partial

from yourturn.gateway.durable.queue import DurableQueue
from yourturn.store import files as store
from yourturn.store.durable import ROW_BYTES
from yourturn.store.files import StoredFile
from yourturn.store.owners import Paging, Scope
from yourturn.store.tasks import Tasks
from yourturn.types.errors import NotFound, Refused
from yourturn.types.reasons import Code
from yourturn.types.units import show_size

_SWEPT_AT_ONCE = 200


class Shelf:
    def __init__(self, durable: DurableQueue) -> None:
        self.settings, self.now, self.quota = durable.settings, durable.now, durable.quota
        self._writer = durable.writer
        self._readers: Counter[str] = Counter()
        self._abandoned: set[str] = set()  # Uploads that the store has yet to be rid of.
        self._tasks = Tasks()

    async def restore(self) -> None:
        self.quota.used.update(await self._writer.commit(store.recover))

    async def close(self) -> None:
        await self._tasks.finish()

    async def append(self, file: StoredFile, data: bytes) -> StoredFile:
        await self._tasks.complete(self._append(file, data))
        return file._replace(size=file.size + len(data))

    async def publish(self, file: StoredFile, keep_s: float | None) -> StoredFile:
        now, keep_s = self.now(), self.keep_s(keep_s)
        published = await self._writer.commit(lambda db: store.publish(db, file.id, now, keep_s))
        assert published
        return published

    def abandon(self, file_id: str) -> None:
        self._abandoned.add(file_id)
        self._tasks.start(self._delete(file_id))

    def keep_s(self, asked_s: float | None) -> float:
        most_s = self.settings().durable.keep
        return min(asked_s or most_s, most_s)

    async def find(self, file_id: str, scope: Scope) -> StoredFile:
        """Someone else's looks the same as one that is not there."""
        file = await self._writer.commit(partial(store.find, file_id=file_id, now=self.now()))
        if not file or not scope.covers(file.owner):
            message = f"No file {file_id[:200]!r} is known to you. It may have expired or been deleted."
            raise NotFound(Code.NOT_FOUND, message)
        return file

    async def page(self, paging: Paging, purpose: str | None) -> list[StoredFile]:
        return await self._writer.commit(partial(store.page, paging=paging, purpose=purpose, now=self.now()))

    async def piece(self, file_id: str, offset: int) -> bytes:
        """Some of what follows `offset`, or nothing at the end. Hold the file first."""
        return await self._writer.commit(partial(store.read, file_id=file_id, offset=offset))

    def hold(self, file_id: str) -> None:
        """Until it is let go, a file that is found after this call can be read, even once it is deleted."""
        self._readers[file_id] += 1

    def let_go(self, file_id: str) -> None:
        self._readers[file_id] -= 1
        if not self._readers[file_id]:
            del self._readers[file_id]

    async def delete(self, file_id: str) -> None:
        await self._tasks.complete(self._delete(file_id))

    async def sweep(self) -> None:
        """Erase some of what has expired, or was deleted while it was being read."""
        due = partial(store.expired, now=self.now(), but=list(self._readers), limit=_SWEPT_AT_ONCE)
        for file_id in [*self._abandoned, *await self._writer.commit(due)]:
            await self.delete(file_id)

    async def _append(self, file: StoredFile, data: bytes) -> None:
        try:
            self.quota.take(file.user_name, size := growth(file, data))
        except Refused as refusal:  # Its figure includes this upload, which is about to be dropped.
            besides = self.quota.used[file.user_name] - (file.size and file.size + ROW_BYTES)
            message = (
                f"The file does not fit in {show_size(self.settings().durable.quota)} (durable.quota), with "
                f"the {show_size(besides)} that you have stored. Split it, or delete other files or results."
            )
            raise Refused(Code.QUOTA, message, refusal.retry_after_s) from None
        try:
            await self._writer.commit(lambda db: store.append(db, file, data))
        except Refused:
            self.quota.add(file.user_name, -size)
            raise

    async def _delete(self, file_id: str) -> None:
        await self._writer.commit(partial(store.discard, file_id=file_id))
        self._abandoned.discard(file_id)
        if file_id in self._readers:
            return
        with suppress(Refused):  # The sweep tries again.
            while await self._writer.commit(partial(store.erase_some, file_id=file_id)):
                pass
            if file := await self._writer.commit(partial(store.forget, file_id=file_id)):
                self.quota.add(file.user_name, -file.size - ROW_BYTES)


def growth(file: StoredFile, data: bytes) -> int:
    """What appending adds to its user's quota."""
    return len(data) + (0 if file.size else ROW_BYTES)
