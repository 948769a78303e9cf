"""Batches, and how far each has come. Each function is a change for the `Writer`, or part of one."""

from typing import Any, NamedTuple, Self

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from yourturn.store.durable import Stored
from yourturn.store.owners import Owner, Paging
from yourturn.store.tables import batches, durable
from yourturn.types.batches import Batch, BatchStatus
from yourturn.types.tickets import State


class Mark(NamedTuple):
    """A place in a file: the bytes and the lines before it."""

    offset: int = 0
    line: int = 0


class Sink(NamedTuple):
    """An output or error file, and the bytes that it holds so far."""

    id: str
    size: int = 0


class Record(msgspec.Struct, frozen=True, kw_only=True):
    number: int
    owner: Owner
    view: Batch  # Its counts and usage are those of the lines in its sinks.
    deadline_at: float
    output: Sink
    errors: Sink
    keep_s: float | None = None  # Of those two, where it asked.
    credentials: tuple[tuple[str, str], ...] = ()  # The engine's own, until it ends.
    idempotency_key: str | None = None  # Hashed together with its owner.
    digest: str = ""  # Of the call that made it.
    taken: int = 0  # Requests that have left its input file, for the queue or for a sink.
    mark: Mark = Mark()  # Where the rest begin.
    lapsed: bool = False  # Whether any line has expired.
    ended_at: float | None = None

    def showing(self, **changes: Any) -> Self:
        return replace(self, view=replace(self.view, **changes))

    def moved(self, status: BatchStatus, now: float) -> Self:
        moved = self.showing(status=status, **{f"{status}_at": int(now)})
        return replace(moved, ended_at=now, credentials=()) if status.ended else moved


def latest(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.max(batches.c.number))) or 0


def add(connection: sa.Connection, record: Record) -> Record:
    """Returns it, or else the earlier batch that has its idempotency key."""
    if record.idempotency_key and (first := by_key(connection, record.idempotency_key)):
        return first
    names = {"number": record.number, "id": record.view.id, "idempotency_key": record.idempotency_key}
    connection.execute(sa.insert(batches), names | record.owner._asdict() | _values(record))
    return record


def save(connection: sa.Connection, record: Record) -> None:
    connection.execute(sa.update(batches).where(batches.c.number == record.number).values(_values(record)))


def find(connection: sa.Connection, batch_id: str) -> Record | None:
    return next(iter(_records(connection, sa.select(batches).where(batches.c.id == batch_id))), None)


def by_key(connection: sa.Connection, key: str) -> Record | None:
    return next(iter(_records(connection, sa.select(batches).where(batches.c.idempotency_key == key))), None)


def page(connection: sa.Connection, paging: Paging) -> list[Record]:
    return _records(connection, paging.of(batches))


def unfinished(connection: sa.Connection) -> list[tuple[Record, int, int]]:
    """Each, with how many of its durable requests are done and how many have ended otherwise."""
    c = durable.c
    ended = sa.select(c.batch, sa.func.count().filter(c.state == State.DONE.value), sa.func.count(c.ended_at))
    counts = {
        batch: (done, count - done)
        for batch, done, count in connection.execute(ended.where(c.batch.is_not(None)).group_by(c.batch))
    }
    query = sa.select(batches).where(batches.c.ended_at.is_(None)).order_by(batches.c.number)
    return [(record, *counts.get(record.number, (0, 0))) for record in _records(connection, query)]


def open_requests(connection: sa.Connection, batch: int, after: int, limit: int) -> list[Stored]:
    c = durable.c
    query = sa.select(durable).where(c.batch == batch, c.number > after, c.ended_at.is_(None))
    return [Stored._make(row) for row in connection.execute(query.order_by(c.number).limit(limit))]


def forget_ended_before(connection: sa.Connection, at: float, limit: int) -> None:
    old = sa.select(batches.c.number).where(batches.c.ended_at < at).limit(limit)
    connection.execute(sa.delete(batches).where(batches.c.number.in_(old)))


def _values(record: Record) -> dict[str, object]:
    return {"ended_at": record.ended_at, "record": msgspec.json.encode(record).decode()}


def _records(connection: sa.Connection, query: sa.Select[Any]) -> list[Record]:
    return [msgspec.json.decode(row.record, type=Record) for row in connection.execute(query)]
