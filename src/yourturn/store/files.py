"""Files, kept in chunks. Each function is a change for the `Writer`, or part of one."""

from collections.abc import Collection
from enum import StrEnum
from typing import NamedTuple

import sqlalchemy as sa

from yourturn.store.durable import ROW_BYTES
from yourturn.store.owners import Owner, Paging
from yourturn.store.tables import chunks, files

CHUNK = 1 << 19
_DELETED_AT_ONCE = 4


class FileState(StrEnum):
    UPLOADING = "uploading"
    COLLECTING = "collecting"  # A batch is writing it, and goes on after a restart.
    READY = "ready"
    GONE = "gone"  # Its chunks stay until nothing reads them.


class StoredFile(NamedTuple):
    id: str
    user_name: str
    end_user: str | None
    submitter: str
    filename: str
    purpose: str
    state: str
    size: int
    created_at: float  # Unix time.
    expires_at: float | None = None  # Set once it is ready, and 0 once it is gone.

    @property
    def owner(self) -> Owner:
        return Owner(self.user_name, self.end_user, self.submitter)


def recover(connection: sa.Connection) -> dict[str, int]:
    """Give up the uploads that a crash cut short. Returns what each user's files count for."""
    _discard(connection, files.c.state == FileState.UPLOADING)
    sizes = sa.select(files.c.user_name, sa.func.sum(files.c.size + ROW_BYTES)).group_by(files.c.user_name)
    return {user: int(size) for user, size in connection.execute(sizes)}


def append(connection: sa.Connection, file: StoredFile, data: bytes) -> None:
    """`file.size` is what it holds so far. Its first bytes create it."""
    if file.size:
        update(connection, file.id, size=file.size + len(data))
    else:
        connection.execute(sa.insert(files), file._replace(size=len(data))._asdict())
    pieces = [
        {"file": file.id, "start": file.size + at, "data": data[at : at + CHUNK]}
        for at in range(0, len(data), CHUNK)
    ]
    connection.execute(sa.insert(chunks), pieces)


def publish(connection: sa.Connection, file_id: str, now: float, keep_s: float) -> StoredFile | None:
    update(connection, file_id, state=FileState.READY, created_at=now, expires_at=now + keep_s)
    return find(connection, file_id, now)


def update(connection: sa.Connection, file_id: str, **values: object) -> None:
    connection.execute(sa.update(files).where(files.c.id == file_id).values(values))


def read(connection: sa.Connection, file_id: str, offset: int) -> bytes:
    """From there to the end of its chunk."""
    c = chunks.c
    query = sa.select(c.start, c.data).where(c.file == file_id, c.start <= offset)
    found = connection.execute(query.order_by(c.start.desc()).limit(1)).first()
    return bytes(found.data[offset - found.start :]) if found else b""


def find(connection: sa.Connection, file_id: str, now: float) -> StoredFile | None:
    row = connection.execute(sa.select(files).where(files.c.id == file_id, files.c.expires_at > now)).first()
    return StoredFile(*row) if row else None


def page(connection: sa.Connection, paging: Paging, purpose: str | None, now: float) -> list[StoredFile]:
    where = [files.c.expires_at > now, *([files.c.purpose == purpose] if purpose else [])]
    return [StoredFile._make(row) for row in connection.execute(paging.of(files).where(*where))]


def discard(connection: sa.Connection, file_id: str) -> None:
    _discard(connection, files.c.id == file_id)


def expired(connection: sa.Connection, now: float, but: Collection[str], limit: int) -> list[str]:
    query = sa.select(files.c.id).where(files.c.expires_at <= now, files.c.id.not_in(but)).limit(limit)
    return list(connection.scalars(query))


def erase_some(connection: sa.Connection, file_id: str) -> bool:
    """False once it has no chunks left."""
    first = sa.select(chunks.c.start).where(chunks.c.file == file_id).limit(_DELETED_AT_ONCE)
    erased = connection.execute(sa.delete(chunks).where(chunks.c.file == file_id, chunks.c.start.in_(first)))
    return erased.rowcount == _DELETED_AT_ONCE


def forget(connection: sa.Connection, file_id: str) -> StoredFile | None:
    row = connection.execute(sa.select(files).where(files.c.id == file_id)).first()
    connection.execute(sa.delete(files).where(files.c.id == file_id))
    return StoredFile(*row) if row else None


def _discard(connection: sa.Connection, which: sa.ColumnElement[bool]) -> None:
    connection.execute(sa.update(files).where(which).values(state=FileState.GONE, expires_at=0))
