"""Group commit. Changes that come while one transaction is being written share the next."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Generic, TypeVar

import sqlalchemy as sa

from yourturn.store.database import cause
from yourturn.types.errors import Refused
from yourturn.types.reasons import Code

T = TypeVar("T")
Item = TypeVar("Item")
Change = Callable[[sa.Connection], Any]


@dataclass(frozen=True, slots=True)
class Each(Generic[Item, T]):
    """A change for one item. Neighbours with the same `many` share one call of it, which is much quicker."""

    many: Callable[[sa.Connection, Sequence[Item]], Sequence[T]]
    item: Item

    def __call__(self, connection: sa.Connection) -> T:
        return self.many(connection, [self.item])[0]


class Writer:
    """Changes are made in order, in a thread. One may be run twice, so it should touch only the database."""

    def __init__(self, database: sa.Engine) -> None:
        self._database = database
        self._queued: list[tuple[Change, asyncio.Future[Any]]] = []
        self._thread = ThreadPoolExecutor(1, "writer")
        self._task: asyncio.Task[None] | None = None

    async def commit(self, change: Callable[[sa.Connection], T]) -> T:
        """Returns once it is on disk, or raises Refused with nothing written. Cancelling does not stop it."""
        return await self.begin(change)

    def begin(self, change: Callable[[sa.Connection], T]) -> asyncio.Future[T]:
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._queued.append((change, done))
        self._task = self._task or asyncio.create_task(self._write_all())
        return done

    async def close(self) -> None:
        if self._task:
            await self._task
        self._thread.shutdown()

    async def _write_all(self) -> None:
        while self._queued:
            batch, self._queued = self._queued, []
            changes = [change for change, _ in batch]
            outcomes = await asyncio.get_running_loop().run_in_executor(self._thread, self._write, changes)
            for (_, done), outcome in zip(batch, outcomes, strict=True):
                if not done.cancelled():
                    (done.set_exception if isinstance(outcome, Exception) else done.set_result)(outcome)
        self._task = None

    def _write(self, changes: list[Change]) -> list[Any]:
        try:
            with self._database.begin() as connection:
                return list(_run(connection, changes))
        except Exception as error:
            if len(changes) > 1:  # There may be room for some, and one's fault is not the others'.
                return [self._write([change])[0] for change in changes]
            return [storage_full(error) if isinstance(error, sa.exc.SQLAlchemyError) else error]


def _run(connection: sa.Connection, changes: list[Change]) -> Iterator[Any]:
    for many, alike in groupby(changes, lambda change: change.many if isinstance(change, Each) else None):
        if many:
            yield from many(connection, [change.item for change in alike if isinstance(change, Each)])
        else:
            yield from (change(connection) for change in alike)


def storage_full(error: sa.exc.SQLAlchemyError) -> Refused:
    message = (
        f"The server cannot write to its state folder ({cause(error)}). An admin should make room there."
    )
    return Refused(Code.STORAGE_FULL, message)
